"""Strategies that span processes. Like cluster.py, it needs a network of loopback alone."""

import json
import os
import sys
from pathlib import Path

from tests.support.cluster import require_loopback_alone, run_tasks, wait_for

CLUSTERS = {
    "multi_worker": {"worker": ["127.0.0.1:7001", "127.0.0.1:7002"]},
    "parameter_server": {
        "chief": ["127.0.0.1:7001"],
        "worker": ["127.0.0.1:7002"],
        "ps": ["127.0.0.1:7003", "127.0.0.1:7004"],
    },
}


def task(kind, directory, job, index):
    os.environ["TF_CONFIG"] = json.dumps(
        {"cluster": CLUSTERS[kind], "task": {"type": job, "index": index}}
    )
    import tf1_restore as tr
    from tests.support.stock import tf
    from tests.support.strategies import build, replica_reads

    tf.disable_eager_execution()
    config, strategy = tf.ConfigProto(), None
    if job != "ps":
        classes = tf.distribute.experimental
        if kind == "multi_worker":
            strategy = classes.MultiWorkerMirroredStrategy()
        else:
            resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
            strategy = classes.ParameterServerStrategy(resolver)
        config = strategy.update_config_proto(config)
    server = tf.train.Server(CLUSTERS[kind], job, index, config=config)
    if job == "ps":
        server.join()
    train = build(strategy)
    restorer = tr.Restorer(f"{directory}/m", exclude="logits")
    with strategy.scope():
        saver = tf.train.Saver([v for v in tf.global_variables() if v.name.startswith("net/")])
        creator = tf.train.ChiefSessionCreator(restorer.scaffold(), server.target, config)
        if not strategy.extended.experimental_should_init:
            creator = tf.train.WorkerSessionCreator(restorer.scaffold(), server.target, config)
            wait_for(Path(directory, "chief0.started"))
        session = creator.create_session()
    reads = replica_reads(session.graph)

    def values():
        return {name: value.tolist() for name, value in session.run(reads).items()}

    def meet(stage):
        Path(directory, f"{job}{index}.{stage}").touch()
        for name in trainers(kind):
            wait_for(Path(directory, f"{name}.{stage}"))

    report = {"ours": values()}
    restorer.verify(session)
    meet("started")
    saver.restore(session, f"{directory}/m")
    report["stock"] = values()
    meet("compared")
    session.run(train)
    report["trained"] = values()
    Path(directory, f"{job}{index}.json").write_text(json.dumps(report))
    meet("done")
    os._exit(0)  # TensorFlow's servers cannot be shut down


def trainers(kind):
    jobs = {job: hosts for job, hosts in CLUSTERS[kind].items() if job != "ps"}
    return [f"{job}{index}" for job, hosts in jobs.items() for index in range(len(hosts))]


def launch(kind, directory):
    tasks = [(job, n) for job, hosts in CLUSTERS[kind].items() for n in range(len(hosts))]
    arguments = [(kind, directory, job, n) for job, n in tasks]
    count = len(trainers(kind))
    run_tasks(task, awaited=arguments[:count], servers=arguments[count:])


if __name__ == "__main__":
    require_loopback_alone()
    launch(*sys.argv[1:])
