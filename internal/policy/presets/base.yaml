# What lies under every policy. It grants nothing of the user's.
filesystem:
  # System programs and libraries, and the files of /etc that they need. None holds a secret.
  system: [/usr, /bin, /sbin, /lib, /lib32, /lib64, /libx32, /nix/store, /run/current-system/sw,
    /etc/alternatives, /etc/ld.so.cache, /etc/localtime, /etc/timezone, /etc/os-release, /etc/locale.alias,
    /etc/services, /etc/protocols, /etc/mime.types, /etc/terminfo, /etc/inputrc, /etc/fonts,
    /etc/ssl/certs, /etc/ssl/cert.pem, /etc/ssl/openssl.cnf, /etc/ca-certificates/extracted, /etc/crypto-policies,
    /etc/pki/tls/certs, /etc/pki/tls/cert.pem, /etc/pki/tls/openssl.cnf, /etc/pki/ca-trust/extracted, /etc/pki/java,
    "/etc/java{,-*-openjdk}", /etc/maven/m2.conf, /etc/maven/logging,
    /sys/devices/system/cpu]
  # What the host would later run or obey.
  protected:
    - /**/.git/{hooks,config,config.worktree,commondir}
    - /**/.git/{modules,worktrees}/**/{hooks,config,config.worktree,commondir}
    - /**/{.husky,.githooks,.pre-commit-config.yaml,lefthook.yml,lefthook.yaml,.lefthook.yml,lefthook-local.yml,.envrc}
    - /**/lidgate.{yaml,*.yaml}
    - /**/{.claude,.codex,.gemini,.cursor,.opencode,opencode.json,opencode.jsonc,.mcp.json,.windsurf,.continue,.roo,.kiro,.aider.conf.yml}
    - /**/{.vscode,.idea,.zed,.devcontainer,.helix,.nvim.lua,.lazy.lua,.exrc,.dir-locals.el}
    # Each by itself, so that a link into a repository of dotfiles is followed.
    - ~/.profile
    - ~/.bashrc
    - ~/.bash_profile
    - ~/.bash_login
    - ~/.bash_logout
    - ~/.bash_aliases
    - ~/.zshenv
    - ~/.zshrc
    - ~/.zprofile
    - ~/.gitconfig
    - ~/.ssh
    - ~/.vimrc
    - ~/.tmux.conf
    - ~/.claude.json
    - ~/.local/bin
    - ~/.config/git
    - ~/.config/fish
    - ~/.config/nvim
    - ~/.config/{autostart,systemd,environment.d,opencode,Code,Cursor}
