package notify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// service is what is particular to one sort of channel.
type service struct {
	name string
	// At most rate messages go in any window.
	rate   int64
	window time.Duration
	// size is the most bytes of text in a message. With none, each notice goes alone, as JSON.
	size int
	// write fills in the body, and signs.
	write func(*letter)
	// code is the key under which a service reports failure in spite of HTTP 200.
	code string
	// busy says how long to wait after each code that passes with time. Any other is final.
	busy map[int]time.Duration
	// busyText marks an answer that passes with time, where its code also has a final meaning.
	busyText string
}

// letter is one request to a service.
type letter struct {
	secret     string
	now        time.Time
	notices    []notice
	paragraphs []paragraph

	request *http.Request
	body    any
	// sign, if set, is called with the body's bytes.
	sign func(body []byte)
}

type object = map[string]any

func slack() service {
	return service{name: "slack", rate: 1, window: time.Second, size: 8000, write: func(l *letter) {
		var blocks []object
		for _, p := range l.paragraphs {
			blocks = append(blocks, object{"type": "section", "text": object{"type": "plain_text", "text": p.text, "emoji": false}})
			if p.link != "" {
				blocks = append(blocks, object{"type": "section", "text": object{"type": "mrkdwn", "text": "<" + p.link + ">", "verbatim": true}})
			}
		}
		// The text beside blocks is what a phone's notification shows.
		title, _, _ := strings.Cut(l.paragraphs[0].text, "\n")
		l.body = object{"text": title, "mrkdwn": false, "blocks": blocks, "unfurl_links": false, "unfurl_media": false}
	}}
}

// feishu allows 100 messages a minute and 5 a second, and a body of 20 KB, to which JSON's escapes count.
func feishu() service {
	return service{
		name: "feishu", rate: 3, window: 2 * time.Second, size: 8000, code: "code", busy: map[int]time.Duration{11232: time.Minute},
		busyText: "too many request", // under 9499, which is also the code of a malformed message
		write: func(l *letter) {
			var lines [][]object
			for _, p := range l.paragraphs {
				lines = append(lines, []object{{"tag": "text", "text": p.text}})
				if p.link != "" {
					lines = append(lines, []object{{"tag": "a", "text": p.link, "href": p.link}})
				}
			}
			body := object{"msg_type": "post", "content": object{"post": object{"zh_cn": object{"content": lines}}}}
			if l.body = body; l.secret != "" {
				seconds := strconv.FormatInt(l.now.Unix(), 10)
				body["timestamp"], body["sign"] = seconds, signature([]byte(seconds+"\n"+l.secret), "")
			}
		},
	}
}

// dingTalk blocks a robot for ten minutes once it passes 20 messages in one, so the rate has a margin.
func dingTalk() service {
	const blocked = 10 * time.Minute
	return service{
		name: "dingtalk", rate: 18, window: time.Minute, size: 4000, code: "errcode",
		busy: map[int]time.Duration{-1: time.Second, 130101: blocked, 410100: blocked, 660026: time.Minute},
		write: func(l *letter) {
			if l.body = textMessage(l.paragraphs); l.secret != "" {
				query, millis := l.request.URL.Query(), strconv.FormatInt(l.now.UnixMilli(), 10)
				query.Set("timestamp", millis)
				query.Set("sign", signature([]byte(l.secret), millis+"\n"+l.secret))
				l.request.URL.RawQuery = query.Encode()
			}
		},
	}
}

func weCom() service {
	return service{
		name: "wecom", rate: 18, window: time.Minute, size: 2048, code: "errcode",
		busy:  map[int]time.Duration{-1: time.Second, 45009: time.Minute, 45033: time.Second},
		write: func(l *letter) { l.body = textMessage(l.paragraphs) },
	}
}

func textMessage(paragraphs []paragraph) object {
	var texts []string
	for _, p := range paragraphs {
		texts = append(texts, p.String())
	}
	return object{"msgtype": "text", "text": object{"content": strings.Join(texts, "\n\n")}}
}

// webhook signs as Standard Webhooks does, so a receiver can verify with one of its libraries.
func webhook() service {
	return service{name: "webhook", rate: 50, window: time.Second, write: func(l *letter) {
		id, seconds := l.notices[0].ID, strconv.FormatInt(l.now.Unix(), 10)
		l.body, l.sign = l.notices[0], func(body []byte) {
			l.request.Header.Set("Webhook-Id", id)
			l.request.Header.Set("Webhook-Timestamp", seconds)
			l.request.Header.Set("Webhook-Signature", "v1,"+signature([]byte(l.secret), id+"."+seconds+"."+string(body)))
		}
	}}
}

// webhookKey returns the key that a secret stands for.
func webhookKey(secret string) (string, error) {
	if encoded, ok := strings.CutPrefix(secret, "whsec_"); ok {
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
		if err != nil {
			return "", errors.New("what follows whsec_ in its secret is not base64")
		}
		secret = string(key)
	}
	if secret == "" {
		return "", errors.New("its secret is empty")
	}
	return secret, nil
}

func signature(key []byte, text string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
