apiVersion: v2
name: pronk
description: One reinforcement-learning run, with its learner, weight store and actors
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
