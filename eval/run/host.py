from kafa.eval.arena import one_torch_thread as one_torch_thread
