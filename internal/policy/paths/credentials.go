package paths

import "path/filepath"

// CredentialStores returns where a machine, and the user whose home this is, keep credentials.
func CredentialStores(home string) []string {
	stores := []string{"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private", "/run/secrets"}
	for _, name := range []string{
		".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf",
		".password-store", ".vault-token", ".terraform.d", ".mozilla", ".claude", ".claude.json", ".codex", ".gemini",
		".cargo/credentials", ".cargo/credentials.toml", ".m2/settings.xml", ".gem/credentials", ".local/share/keyrings",
		".config/gh", ".config/gcloud", ".config/op", ".config/google-chrome", ".config/chromium", ".config/git/credentials",
	} {
		stores = append(stores, filepath.Join(home, name))
	}
	return stores
}
