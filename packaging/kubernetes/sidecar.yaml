# An agent with the egress proxy beside it, on the store and the policy of service.yaml. The real
# secrets are in the sidecar's environment only. First make the proxy's CA and the agent's token:
#   openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=lidgate -keyout ca.key -out ca.crt
#   cat ca.crt ca.key > ca.pem
#   kubectl create secret generic lidgate-proxy-ca --from-file=ca.pem --from-file=ca.crt
#   kubectl create secret generic agent-token --from-literal=token="$(kubectl exec deploy/lidgate -- lidgate token issue --agent my-agent)"
#
# A pod's containers share one network, so a NetworkPolicy cannot tell them apart. The fence does:
# it lets only the sidecar's user out. The agent must never run as that user, or as root.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-agent
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: my-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: my-agent}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: fence
          image: nftables # any image that has nft
          command:
            - nft
            - |
              table inet lidgate {
                chain out {
                  type filter hook output priority 0; policy accept;
                  oif lo accept
                  meta skuid != 65532 reject
                }
              }
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [NET_ADMIN]}
        - name: lidgate
          image: lidgate # built from packaging/Dockerfile, in your own registry
          restartPolicy: Always # a sidecar, which needs Kubernetes 1.29
          args: [serve, --listen, "127.0.0.1:7400", --proxy, "127.0.0.1:7401", --proxy-ca, /etc/lidgate-ca/ca.pem, --policy, /etc/lidgate/lidgate.yaml]
          envFrom:
            - secretRef: {name: lidgate}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/lidgate, readOnly: true}
            - {name: ca, mountPath: /etc/lidgate-ca, readOnly: true}
            - {name: home, mountPath: /var/lib/lidgate}
      containers:
        - name: agent
          image: my-agent
          env:
            - {name: LIDGATE_SERVER, value: "http://127.0.0.1:7400"}
            - {name: LIDGATE_TOKEN, valueFrom: {secretKeyRef: {name: agent-token, key: token}}}
            - {name: HTTPS_PROXY, value: "http://agent:$(LIDGATE_TOKEN)@127.0.0.1:7401"}
            - {name: HTTP_PROXY, value: "http://agent:$(LIDGATE_TOKEN)@127.0.0.1:7401"}
            - {name: NO_PROXY, value: "127.0.0.1"}
            # Add the same file to the image's own roots, for clients other than Node.
            - {name: NODE_EXTRA_CA_CERTS, value: /etc/lidgate-ca/ca.crt}
          securityContext:
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: ca-certificate, mountPath: /etc/lidgate-ca, readOnly: true}
      volumes:
        - {name: policy, configMap: {name: lidgate-policy}}
        - {name: ca, secret: {secretName: lidgate-proxy-ca}}
        - {name: ca-certificate, secret: {secretName: lidgate-proxy-ca, items: [{key: ca.crt, path: ca.crt}]}}
        - {name: home, emptyDir: {}}
