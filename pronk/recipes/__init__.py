"""How a task gets its settings: facts, then rules, then the user's settings, then the plan.

- facts.py holds what was observed of the environment, and observing.py collects it.
- rules.py turns the facts into a preset and changes to it.
- plan.py fits the sizes to each other and to the machine.
- choosing.py puts these steps together, and recipe.py records where each value came from.
"""
