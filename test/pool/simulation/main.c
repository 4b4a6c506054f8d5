/* Its argument is the number of random mixes. With PGEV_FIGURES set, it prints every figure that it
 * checks. */
#include <stdlib.h>

#include "sim.h"

int main(int argc, char **argv) {
    sim_set_up();
    int failures = run_stalls();
    failures += run_fairness();
    failures += run_throughput();
    failures += run_mixes(argc > 1 ? (int)strtol(argv[1], NULL, 10) : 12);
    sim_tear_down();
    return failures != 0;
}
