package egress

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
)

const (
	// sshAgent is the name that stands for the user's ssh agent among the secrets.
	sshAgent  = "ssh_agent"
	maxSecret = 64 << 10
	// minEcho is the shortest secret that can be told from ordinary text in a response.
	minEcho = 6
	// commandTimeout leaves a person time to unlock a password manager.
	commandTimeout = 2 * time.Minute
)

// authHeaders may carry any secret.
var authHeaders = [...]string{"Authorization", "X-Api-Key", "Api-Key", "Apikey", "X-Goog-Api-Key", "X-Auth-Token", "Private-Token"}

// keyPrefixes are the starts of keys that say only who issued them, and that SDKs check. A
// placeholder keeps the first that fits.
var keyPrefixes = [...]string{
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-admin01-", "sk-ant-", "sk-proj-", "sk-svcacct-", "sk-admin-", "sk-or-v1-", "sk-",
	"sk_live_", "sk_test_", "rk_live_", "rk_test_", "github_pat_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "glpat-",
	"xoxb-", "xoxp-", "xapp-", "npm_", "pypi-", "hf_", "gsk_", "xai-", "pplx-", "nvapi-", "lin_api_", "ntn_", "SG.", "AIza", "ya29.", "eyJ",
}

type secret struct {
	action.Secret
	name, real, placeholder string
}

// secrets holds a session's real secrets. They leave only through insert.
type secrets struct {
	wanted map[string]action.Secret
	all    []secret
	echoes []replacement
	// knowers may have been sent a secret, in this run or an earlier one, and could send it back.
	knowers []*policy.Endpoint
}

// remembering returns s with the old secrets' echoes too: a server may still send those back.
func (s *secrets) remembering(old *secrets) *secrets {
	for _, echo := range old.echoes {
		if !slices.ContainsFunc(s.echoes, func(r replacement) bool { return bytes.Equal(r.real, echo.real) }) {
			s.echoes = append(s.echoes, echo)
		}
	}
	for _, knower := range old.knowers {
		if !slices.ContainsFunc(s.knowers, func(e *policy.Endpoint) bool { return e.Host == knower.Host }) {
			s.knowers = append(s.knowers, knower)
		}
	}
	// Where one secret holds another, the longer must be found first.
	slices.SortStableFunc(s.echoes, func(a, b replacement) int { return len(b.real) - len(a.real) })
	return s
}

// knownTo reports whether any port or path of a host is a secret's endpoint.
func (s *secrets) knownTo(host string) bool {
	return slices.ContainsFunc(s.knowers, func(e *policy.Endpoint) bool { return e.Reaches(host, e.Port) })
}

func fetchSecrets(ctx context.Context, wanted map[string]action.Secret, getenv func(string) string) (*secrets, error) {
	s := &secrets{wanted: wanted}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if name == sshAgent {
			continue
		}
		spec := wanted[name]
		value, err := fetchSecret(ctx, name, spec, getenv)
		switch {
		case value == "" && spec.Optional:
			continue
		case err != nil:
			return nil, fmt.Errorf("the secret %s: %w", name, err)
		case len(value) > maxSecret || strings.ContainsFunc(value, unicode.IsControl):
			return nil, fmt.Errorf("the secret %s cannot go in a header: it must be one line of at most %d KiB", name, maxSecret>>10)
		}
		fetched := secret{spec, name, value, placeholderFor(name, value)}
		s.all = append(s.all, fetched)
		s.echoes = append(s.echoes, fetched.echoes()...)
		for _, text := range spec.Endpoints {
			endpoint, err := policy.ParseEndpoint(text)
			if err != nil {
				return nil, fmt.Errorf("the secret %s: %w", name, err)
			}
			s.knowers = append(s.knowers, endpoint)
		}
	}
	return s.remembering(new(secrets)), nil
}

func fetchSecret(ctx context.Context, name string, spec action.Secret, getenv func(string) string) (value string, err error) {
	var text []byte
	empty := errors.New("it is empty")
	switch {
	case spec.File != "":
		var file string
		if file, err = policy.Expand(spec.File); err == nil {
			text, err = readText(file)
		}
	case len(spec.Command) > 0:
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		cmd := exec.CommandContext(ctx, spec.Command[0], spec.Command[1:]...)
		// Never the working folder, where the agent could have left a file of the name that it looks for.
		cmd.Dir, cmd.Stderr, cmd.WaitDelay = cmp.Or(spec.Dir, string(filepath.Separator)), os.Stderr, time.Second
		if text, err = cmd.Output(); errors.Is(err, exec.ErrWaitDelay) { // it left a daemon behind
			err = nil
		} else if err != nil {
			err = fmt.Errorf("running %s: %w", spec.Command[0], err)
		}
	default:
		text, empty = []byte(getenv(name)), fmt.Errorf("$%s is not set\n  hint: set it, or give the secret a file, a command or `optional: true`", name)
	}
	if err != nil {
		return "", err
	}
	if value = string(bytes.TrimSpace(text)); value == "" {
		return "", empty
	}
	return value, nil
}

// placeholderFor returns a key of the real one's length and issuer. The rest comes from the name
// alone: it tells nothing, and a placeholder that an agent has saved works in the next run.
func placeholderFor(name, value string) string {
	placeholder := []byte(publicPrefix(value))
	alphabet := "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	if len(value) >= 32 && strings.Trim(value[len(placeholder):], "0123456789abcdef") == "" {
		alphabet = "0123456789abcdef"
	}
	random := rand.NewChaCha8(sha256.Sum256([]byte("lidgate placeholder " + name)))
	for len(placeholder) < max(len(value), 12) {
		if bytes.HasPrefix(placeholder, []byte("eyJ")) && len(placeholder) < len(value) && value[len(placeholder)] == '.' {
			placeholder = append(placeholder, '.') // a JWT keeps its three parts
		} else {
			placeholder = append(placeholder, alphabet[random.Uint64()%uint64(len(alphabet))])
		}
	}
	return string(placeholder)
}

func publicPrefix(value string) string {
	for _, prefix := range keyPrefixes {
		if strings.HasPrefix(value, prefix) && len(value) >= len(prefix)+4 {
			return prefix
		}
	}
	return ""
}

// echoes lists the spellings in which a server may send s back.
func (s secret) echoes() (all []replacement) {
	if len(s.real) < minEcho {
		return nil
	}
	quoted, _ := json.Marshal(s.real) // a string cannot fail
	inJSON := string(quoted[1 : len(quoted)-1])
	spellings := []string{s.real, url.QueryEscape(s.real), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)}
	slices.Sort(spellings)
	for _, spelling := range slices.Compact(spellings) {
		all = append(all, newReplacement(spelling, s.placeholder))
	}
	// Base64 has three spellings of a text, by where it starts. Their edges mix with its neighbours.
	for shift := range 3 {
		inner := func(text string) string {
			text = text[shift:]
			return base64.StdEncoding.EncodeToString([]byte(text[:len(text)/3*3]))
		}
		if spelling := inner(s.real); len(spelling) >= 12 {
			all = append(all, newReplacement(spelling, inner(s.placeholder)))
		}
	}
	return all
}

// insert puts the named secrets in place of their placeholders. It returns the further spellings
// of them that the request now carries.
func (s *secrets) insert(r *http.Request, names []string) (carried []replacement) {
	for _, secret := range s.all {
		if !slices.Contains(names, secret.name) {
			continue
		}
		for _, name := range append(authHeaders[:], http.CanonicalHeaderKey(secret.Header)) {
			for i, value := range r.Header[name] {
				if was, now := secret.inBasic(value); now != "" {
					r.Header[name][i], carried = "Basic "+now, append(carried, newReplacement(now, was))
				} else {
					r.Header[name][i] = strings.ReplaceAll(value, secret.placeholder, secret.real)
				}
			}
		}
		if secret.Query != "" {
			pairs := strings.Split(r.URL.RawQuery, "&")
			for i, pair := range pairs {
				if name, value, _ := strings.Cut(pair, "="); value == secret.placeholder && (name == secret.Query || name == url.QueryEscape(secret.Query)) {
					pairs[i] = name + "=" + url.QueryEscape(secret.real)
				}
			}
			r.URL.RawQuery = strings.Join(pairs, "&")
		}
	}
	return carried
}

// inBasic returns Basic credentials as they were and with the secret in, if they hold its placeholder.
func (s secret) inBasic(header string) (was, now string) {
	scheme, was, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "basic") {
		return "", ""
	}
	plain, err := base64.StdEncoding.DecodeString(strings.TrimSpace(was))
	if err != nil || !bytes.Contains(plain, []byte(s.placeholder)) {
		return "", ""
	}
	return was, base64.StdEncoding.EncodeToString(bytes.ReplaceAll(plain, []byte(s.placeholder), []byte(s.real)))
}

func (s *secrets) scrubText(text string) string { return string(scrub([]byte(text), s.echoes)) }
