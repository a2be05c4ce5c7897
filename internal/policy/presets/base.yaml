# What lies under every policy. It grants nothing of the user's.
filesystem:
  # System programs and libraries, and the files of /etc that they need.
  system: [/usr, /bin, /sbin, /lib, /lib32, /lib64, /libx32, /etc/alternatives, /etc/ld.so.cache, /etc/localtime, /etc/ssl/certs]
  # What the host would later run or obey.
  protected: ["/**/.git/hooks", "/**/.git/config", "/**/lidgate.yaml", "/**/lidgate.*.yaml", "/**/.claude", "/**/.codex", "/**/.mcp.json"]
