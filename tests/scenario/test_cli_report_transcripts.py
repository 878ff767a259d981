"""audit report --html, given recordings: each transcript under its person."""
import html
import re

from audit_events import base_event, lines
from harness import run
from recordings import STDIN, STDOUT, Recording, WebSocket, conversation, transcript_lines

V5 = WebSocket("v5.channel.k8s.io")
SHELL = "/exec/team-a/web/main?command=sh&input=1&output=1&tty=1"


def recording(*messages, **options):
    return Recording(V5, conversation(V5, *messages), target=SHELL, **options)


def page(text, *flags):
    result = run("audit", "report", "--html", "-", *flags, input=text)
    assert result.returncode == 0, result.stderr
    return result.stdout


def transcripts(text):
    """The heading and the text of each."""
    return [(html.unescape(re.sub("<.*?>", "", heading)), html.unescape(body))
            for heading, body in re.findall("<summary>(.*?)</summary>.*?<pre>\n(.*?)</pre>", text, re.DOTALL)]


def test_a_transcript_names_the_person_and_stays_text():
    shell = recording((STDIN, b"password\r"), (STDOUT, b"  \x1b[31m</pre><script>\x1b]0;title\x07\tx\r\n"),
                      user="kube-apiserver-kubelet-client")
    asked = base_event("alice", "/api/v1/namespaces/team-a/pods/web/exec?command=sh", "ResponseComplete", 101, "allow",
                       shell.time)
    text = page(shell.text + lines(asked) + shell.event)
    [(heading, body)] = transcripts(text)
    assert "<h3>alice</h3>\n<h4>2026-01-02</h4>" in text and heading == "15:04:05 team-a/web/main sh 0.0s verified"
    assert transcript_lines(body) == ["in  | password", "out |   </pre><script>        x"]
    assert "<script" not in text


def test_an_altered_recording_is_marked():
    shell = recording((STDOUT, b"one"))
    [(heading, _)] = transcripts(page(shell.text.replace('"micros":1000', '"micros":1001') + shell.event))
    assert "altered" in heading.lower()


def test_only_the_selected_requests_have_transcripts():
    both = [recording((STDOUT, user.encode()), user=user) for user in ["alice", "bob"]]
    log = "".join(each.text + each.event for each in both)
    text = page(log, "--user", "bob")
    assert [transcript_lines(body) for _, body in transcripts(text)] == [["out | bob"]]
    [(heading, body)] = transcripts(page(both[0].event))
    assert heading.endswith("not given") and not transcript_lines(body)


def test_the_key_must_be_one_and_needs_a_page(tmp_path):
    assert run("audit", "report", key=tmp_path / "key").returncode == 2
    result = run("audit", "report", key=tmp_path / "key", html="-")
    assert (result.returncode, result.stdout) == (1, "") and "--key" in result.stderr
