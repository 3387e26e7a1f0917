/* The network alone, as js/wasm.mjs calls it. The module writes the weights and the inputs. */

#define EXPORT(name) __attribute__((export_name(#name))) name

static Inputs the_inputs;
static Workspace the_workspace;
static float the_weights[NUM_WEIGHTS + 1];
static float the_probabilities[NUM_CARDS];

void *EXPORT(inputs_address)(void) { return &the_inputs; }
void *EXPORT(weights_address)(void) { return the_weights; }

/* Gives the address of the 52 probabilities. */
void *EXPORT(run)(void) {
    run_network(&the_inputs, the_weights, &the_workspace, the_probabilities);
    return the_probabilities;
}
