# A script of your own on two instances: PATH=.deps/venv/bin:$PATH build/bin/muster run --local examples/script.yaml
apiVersion: muster.dev/v1alpha1
kind: TrainingJob
metadata:
  name: line
spec:
  instanceCount: 2
  source: {path: script}
  entryPoint: train.py
  hyperparameters: {steps: 200, learning_rate: 0.05}
  distribution:
    torchDistributed: {enabled: true}
  metricDefinitions:
  - {name: step, regex: 'step (\d+)'}
  - {name: total, regex: 'of (\d+)'}
  - {name: loss, regex: 'loss (\S+)'}
  expect:
    loss: {max: 0.001}
