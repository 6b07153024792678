"""Several jobs in one `muster run`."""

import re
from xml.etree import ElementTree

from support.jobs import make_job


def test_a_suite_goes_on_after_failures_and_sums_up(muster):
    jobs = [
        make_job("slow", "time.sleep(600)", activeDeadlineSeconds=1),
        make_job("broken", r"sys.exit('\x1b[31m<b> & \"c\"')"),
        make_job("fine", "report(metrics={'eval_f1': 0.9})", activeDeadlineSeconds=100),
    ]
    files = [muster.write(job, f"{job['metadata']['name']}.yaml") for job in jobs]
    result = muster("run", "--local", "--junit", "reports/junit.xml", *files)

    assert result.returncode == 1
    rows = re.findall(r"^(\w+) +(Failed|Succeeded) +[\d:]+ +(\w+)", result.stdout, re.MULTILINE)
    assert rows == [
        ("slow", "Failed", "DeadlineExceeded"),
        ("broken", "Failed", "WorkerFailed"),
        ("fine", "Succeeded", "eval_f1"),
    ]
    suite = ElementTree.parse(muster.folder / "reports/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "2")
    assert suite.find("testcase[@name='broken']/failure").text.endswith('<b> & "c"')
    assert suite.findtext("testcase[@name='fine']/system-out") == "eval_f1 = 0.9\n"


def test_an_interrupt_skips_the_rest(muster):
    files = [muster.write(make_job(name, "say('started'); time.sleep(600)"), name) for name in "ab"]
    process = muster.start("run", "--local", "--junit", "junit.xml", *files)
    while "] started\n" not in process.stdout.readline():
        assert process.poll() is None
    process.terminate()
    process.communicate(timeout=60)

    assert process.returncode == 1
    assert ElementTree.parse(muster.folder / "junit.xml").find("*/testcase[@name='b']/skipped") is not None
