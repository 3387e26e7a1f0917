# tasks.py has the tasks, so that Windows needs no make.
PYTHON ?= python3
TASKS := demo test slow lint examples engine setup packages

.PHONY: $(TASKS)
$(TASKS):
	@$(PYTHON) tasks.py $@
