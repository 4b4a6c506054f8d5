/* Chooses which waiting calls travel with the one that the policy has picked, and sends them. */
#ifndef PGEV_POOL_BOARDING_H
#define PGEV_POOL_BOARDING_H

#include "pool/policy.h"

/* Gives the expected time of its costliest call. */
double boarding_send_pipeline(const decision *d, double now);
/* A slow read has its connection to itself, but for its twins. False if it has none. */
bool boarding_send_with_twins(const decision *d, double now);

#endif
