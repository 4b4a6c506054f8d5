/* With PGEV_FIGURES set, it prints every figure that it checks. */
#include "sim.h"

int main(void) {
    sim_set_up();
    int failures = run_stalls();
    sim_tear_down();
    return failures != 0;
}
