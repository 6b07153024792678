"""Progress and metrics from programs that know nothing of Muster, and from those that print too much."""

import re
import sys
from pathlib import Path

import psutil
import pytest
from support.jobs import eventually, finish, make_program_job

TRAINER = """import os, torch, transformers
config = transformers.BertConfig(hidden_size=12, num_hidden_layers=1, intermediate_size=4, vocab_size=9)
rows = [{"input_ids": [1, 2 + i % 2], "label": i % 2} for i in range(24)]
trainer = transformers.Trainer(
    transformers.BertForSequenceClassification(config),
    transformers.TrainingArguments(os.environ["SM_MODEL_DIR"], logging_steps=1, use_cpu=True, save_strategy="no"),
    train_dataset=rows,
    eval_dataset=rows,
)
trainer.train()
print("last loss", trainer.state.log_history[-2]["loss"])
trainer.save_metrics("eval", trainer.evaluate() | {"eval_only_in_the_file": 7})
"""


def python_job(text, **spec):
    return make_program_job(command=[sys.executable, "-c", text], **spec)


@pytest.mark.peer
def test_transformers_trainer_shows_its_progress_and_results(muster):
    result = muster("run", "--local", muster.write(python_job(TRAINER, expect={"eval_loss": {"max": 1}})))

    assert result.returncode == 0, result.stdout + result.stderr
    status = muster.status()
    assert (status["progress"]["step"], status["progress"]["total"]) == (9, 9)
    assert status["progress"]["loss"] == pytest.approx(float(re.search(r"last loss (\S+)", result.stdout)[1]), 1e-3)
    assert status["metrics"]["eval_only_in_the_file"] == 7


def test_metric_definitions_and_the_json_line_serve_any_language(muster):
    script = """echo 'Epoch 1: loss=0.9'; echo 'Epoch 2: loss=0.4, top-1 71.5%' >&2
                echo '{"muster": {"step": 20, "totalSteps": 50, "metrics": {"bleu": 31}}}'"""
    definitions = [{"name": "train:loss", "regex": "loss=(.*?)(,|$)"}, {"name": "top1", "regex": r"top-1 (\S+)"}]
    job = make_program_job(command=["sh", "-c", f"exec 2>&1; {script}"], metricDefinitions=definitions)
    result = muster("run", "--local", muster.write(job))

    assert muster.status()["progress"] == {"step": 20, "total": 50, "loss": 0.4}
    assert muster.status()["metrics"] == {"train:loss": 0.4, "top1": 71.5, "bleu": 31}
    assert '"muster"' not in result.stdout


@pytest.mark.parametrize("line", ["x=%s", '{"muster": {"metrics": {"eval_x": %s}}}', "{'eval_x': %s, 'epoch': 1}"])
def test_a_run_that_diverges_meets_no_expectation(muster, line):
    text = f"import time\nfor value in ('0.4', 'NaN'): print({line!r} % value); time.sleep(0.4)"
    job = python_job(text, metricDefinitions=[{"name": "eval_x", "regex": "x=(.*)"}], expect={"eval_x": {"max": 1}})
    muster("run", "--local", muster.write(job))

    assert muster.status()["lastFailure"]["message"] == "the job reported no finite eval_x"


@pytest.mark.parametrize("piece", ["b'x' * 100", "b'loss=1 ' * 14 + b'\\n'"], ids=["no line end", "many lines"])
def test_a_flood_neither_stalls_the_job_nor_grows_the_agent(muster, piece):
    text = f"""import os, time
for stage, blocks in (('warm', 100), ('flooded', 500)):
    for _ in range(blocks): os.write(1, ({piece}) * 1000)
    open(stage, 'w')
    while os.path.exists(stage): time.sleep(0.02)
"""
    # The sanitizer would otherwise hold on to what is freed.
    muster.environment["ASAN_OPTIONS"] = "quarantine_size_mb=0"
    job = python_job(text, metricDefinitions=[{"name": "loss", "regex": "(x+x+)+y|loss=(1)"}])
    with open("/dev/null", "w") as nowhere:
        process = muster.start("run", "--local", muster.write(job), stdout=nowhere)
    sizes = []
    for stage in (muster.folder / "warm", muster.folder / "flooded"):
        eventually(stage.exists)
        command = psutil.Process(process.pid)
        sizes.append(sum(each.memory_info().rss for each in (command, *command.children())))
        stage.unlink()

    assert finish(process).returncode == 0
    assert sizes[1] - sizes[0] < 5e6


@pytest.mark.peer
def test_the_example(muster):
    result = muster("run", "--local", Path(__file__).parents[2] / "examples/script.yaml")

    assert result.returncode == 0, result.stdout + result.stderr
    progress = muster.status("line")["progress"]
    assert progress["step"] == progress["total"] == 200
    assert (muster.folder / "runs/line/model/line.pt").exists()
