apiVersion: v2
name: pronk
description: One reinforcement-learning run, with its learner, weight store and actors
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0"
