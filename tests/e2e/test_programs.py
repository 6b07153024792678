"""Users' programs in users' images."""

import json
import shutil

import pytest
from support.cluster import wait_for
from support.mpi import EXPECTED_LINES, TWO_BY_TWO

from e2e.images import BUSYBOX, DEBIAN, PYTHON, RUNTIME, image_store
from e2e.jobs import shell_job, tiny_job, trainer_template, training_job

pytestmark = [pytest.mark.cluster, pytest.mark.usefixtures("local_cluster")]

RESULTS = {"persistentVolumeClaim": "results"}
SHELL = 'echo "$(id -u) $1 $2 $LD_LIBRARY_PATH" >"$SM_MODEL_DIR/$SM_CURRENT_HOST"; ! touch /written || echo writable'
SCRIPT = """import os, sys
with open(f"{os.environ['SM_MODEL_DIR']}/{os.environ['SM_CURRENT_HOST']}", "w") as result:
    print(os.getuid(), *sys.argv[1:], os.environ["LD_LIBRARY_PATH"], file=result)
if os.access("/", os.W_OK): print("writable")
"""


def config_map(name, files):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": files}


def test_the_agent_runs_in_any_image_as_any_user_on_any_root(privileged_namespace, shared):
    privileged_namespace.apply(config_map("code", {"train.sh": SHELL, "train.py": SCRIPT}))
    jobs = []
    for kind, image in {"busybox": BUSYBOX, "debian": DEBIAN, "python": PYTHON}.items():
        for user, read_only in ((0, False), (0, True), (1234, True)):
            manifest = training_job(
                f"{kind}-{user}-{read_only:d}",
                image=image,
                source={"configMap": "code"},
                entryPoint="train.py" if image == PYTHON else "train.sh",
                hyperparameters={"word": "$(HOME) $$"},
                output=RESULTS,
                podTemplate=trainer_template(securityContext={"runAsUser": user, "readOnlyRootFilesystem": read_only}),
            )
            jobs.append((privileged_namespace.start(manifest), image, user, read_only))

    for job, image, user, read_only in jobs:
        assert job.await_end()["phase"] == "Succeeded"
        libraries = "/usr/lib/x86_64-linux-gnu" if image == PYTHON else ""
        assert (shared / "results" / job.name / "model/algo-1").read_text() == f"{user} --word $(HOME) $$ {libraries}\n"
        assert ("writable" in job.final_logs()) != read_only


def test_a_restricted_pod_downloads_from_a_secret_url(namespace):
    server = namespace.start(shell_job("server", "cd /opt/ml/model; echo rows >a; tar czf a.tgz a; httpd -f -p 8080"))
    address = wait_for("the server", lambda: [pod["status"]["podIP"] for pod in server.pods() if server.is_running()])
    url = f"http://{address[0]}:8080/a.tgz?signature=hidden\n"
    namespace.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "urls"}, "stringData": {"a": url}})
    inputs = [{"name": "data", "urlFrom": {"name": "urls", "key": "a"}}]
    job = namespace.start(shell_job("client", "env; cat /opt/ml/input/data/data/a", inputs=inputs))

    assert job.await_end()["phase"] == "Succeeded"
    assert "[rank 0] rows" in job.final_logs()
    assert "hidden" not in job.final_logs() + json.dumps([job.status(), job.pods()])


def test_mpirun_starts_a_c_program_and_the_trainer_on_two_pods(namespace, shared, mpi_sum):
    shutil.copy(mpi_sum, shared / "data")
    program = training_job(
        "mpi-program",
        image=RUNTIME,
        command=["/opt/ml/input/data/programs/mpi_sum"],
        inputs=[{"name": "programs", "persistentVolumeClaim": "data"}],
        podTemplate=trainer_template(securityContext={"runAsNonRoot": True}),
        **TWO_BY_TWO,
    )
    program, trainer = namespace.start(program), namespace.start(tiny_job("mpi-trainer", 4, **TWO_BY_TWO))

    assert program.await_end()["phase"] == "Succeeded"
    assert sorted(line for line in program.final_logs().splitlines() if line.startswith("[rank")) == EXPECTED_LINES
    status = trainer.await_end()
    assert (status["phase"], status["progress"]["step"], status["metrics"]["eval_samples"]) == ("Succeeded", 4, 16)


@pytest.mark.long
def test_the_catalogues_image_has_what_transformers_examples_import(namespace, local_cluster, tmp_path_factory):
    with image_store(local_cluster, tmp_path_factory.mktemp("images")) as store:
        store.load(images=["python"])
    modules = "accelerate albumentations datasets evaluate jiwer librosa nltk PIL py7zr pycocotools rouge_score"
    modules += " sacrebleu sentencepiece seqeval sklearn timm torchaudio torchcodec torchmetrics torchvision"
    script = f"import {', '.join(modules.split())}, torch, transformers\n"
    script += "print(torch.__version__.split('+')[0], transformers.__version__)"
    namespace.apply(config_map("imports", {"imports.py": script, "requirements.txt": "--no-index\ntorch"}))
    framework = {"name": "huggingface", "version": "2.11.0", "transformersVersion": "5.17.0", "pyVersion": "py311"}
    job = namespace.start(
        training_job("imports", framework=framework, source={"configMap": "imports"}, entryPoint="imports.py")
    )

    assert job.await_end()["phase"] == "Succeeded"
    assert "[rank 0] 2.11.0 5.17.0" in job.final_logs()
