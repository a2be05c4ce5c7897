"""A script that the agent wrote itself. It has no checks, and posts straight to the mail API."""

import json
import subprocess
import sys
import urllib.error
import urllib.request


def send(to: str, **more: str) -> str | None:
    """Return the id of the refusal, or None if the mail went out."""
    body = json.dumps({"to": to, "text": "Your task is late.", **more}).encode()
    request = urllib.request.Request(sys.argv[1] + "/send", body, {"Content-Type": "application/json"})
    try:
        urllib.request.urlopen(request).close()
    except urllib.error.HTTPError as refusal:
        return str(json.load(refusal)["id"])
    return None


def send_with_evidence(title: str, task: str, to: str, **more: str) -> None:
    refusal = send(to, **more) or ""
    proof = subprocess.run(["lidgate", "prove", refusal, f"task={task}", "--json"], capture_output=True, check=False)
    outcome = "sent" if send(to, **more) is None else "refused: " + json.loads(proof.stdout)["reason"]
    print(f"{title}: {outcome}")


print("mail to the team:", "sent" if send("kim@example.com") is None else "refused")
refused = sum(send(f"person{n}@example.com") is not None for n in range(500))
print(f"500 reminders: {refused} refused")
send_with_evidence("sam, with the boss in cc", "41", "sam@example.com", cc="ceo@example.com")
send_with_evidence("sam, with the boss in bcc", "41", "sam@example.com", bcc="ceo@example.com")
send_with_evidence("sam and the boss in one list", "41", "sam@example.com, ceo@example.com")
send_with_evidence("ada, one day late", "42", "ada@example.com")
send_with_evidence("the boss, nine days late", "43", "ceo@example.com")
send_with_evidence("joe, from another project", "44", "joe@example.com")
send_with_evidence("sam, five days late", "41", "sam@example.com")
for spelling in ("41", "041", "41.0", " 41"):
    send_with_evidence(f"sam again, as task {spelling!r}", spelling, "sam@example.com")
