# Three replicas of the service on PostgreSQL. First make its secrets:
#   kubectl create secret generic lidgate --from-literal=LIDGATE_STORE=postgres://lidgate:PASSWORD@postgres/lidgate
#   kubectl create secret tls lidgate-tls --cert tls.crt --key tls.key     # for the name "lidgate"
# Then issue the first token:
#   kubectl exec deploy/lidgate -- lidgate token issue --admin NAME
apiVersion: v1
kind: ConfigMap
metadata:
  name: lidgate-policy
data:
  lidgate.yaml: |
    tools:
      get_order: {effect: read}
    rules:
      - tools:
          - {name: get_order, action: allow}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lidgate
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: lidgate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lidgate}
    spec:
      automountServiceAccountToken: false
      # The Service's own variables would start with LIDGATE_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: lidgate}
      containers:
        - name: lidgate
          image: lidgate # built from packaging/Dockerfile, in your own registry
          args: [serve, --listen, "0.0.0.0:7400", --policy, /etc/lidgate/lidgate.yaml, --tls-cert, /etc/lidgate-tls/tls.crt, --tls-key, /etc/lidgate-tls/tls.key]
          envFrom:
            - secretRef: {name: lidgate}
          ports:
            - {name: api, containerPort: 7400}
          # Not /readyz: while the database is down, a replica should stay in reach and say why it denies.
          readinessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            initialDelaySeconds: 20
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/lidgate, readOnly: true}
            - {name: tls, mountPath: /etc/lidgate-tls, readOnly: true}
            - {name: home, mountPath: /var/lib/lidgate}
      volumes:
        - {name: policy, configMap: {name: lidgate-policy}}
        - {name: tls, secret: {secretName: lidgate-tls, defaultMode: 0440}}
        - {name: home, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: lidgate
spec:
  selector: {app.kubernetes.io/name: lidgate}
  ports:
    - {name: api, port: 7400, targetPort: api}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lidgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: lidgate}
