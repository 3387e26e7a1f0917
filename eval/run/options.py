from kafa.configs.processes import MAX_WORKERS as MAX_WORKERS
