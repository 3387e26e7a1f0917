/* A user's network as WebAssembly, with the entries of our own engine that js/wasm.mjs calls. */

#define EXPORT(name) __attribute__((export_name(#name))) name

static _Alignas(16) char call[CALL_BYTES];
static Workspace workspace;
static float weights[NUM_WEIGHTS + 1];

void *EXPORT(call_address)(void) { return call; }
void *EXPORT(allocate)(int size) { return weights; }

int EXPORT(run_network)(void) {
    run_graph((const Inputs *)(call + AT_INPUTS), weights, &workspace,
              (float *)(call + AT_PROBABILITIES));
    return 0;
}
