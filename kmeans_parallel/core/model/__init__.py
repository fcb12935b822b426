"""The model: training it, scoring with it, and comparing it with an earlier one."""
