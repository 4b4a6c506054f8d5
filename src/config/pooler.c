#include "config/pooler.h"

unsigned pooler_allows(const pgev_config *config, bool seems_direct) {
    bool is_direct = config->pooler == POOLER_AUTO ? seems_direct : config->pooler == POOLER_NO;
    if (!is_direct)
        return MAY_FENCE;
    return MAY_FENCE | MAY_KEEP_SESSION | MAY_SEND_AHEAD | MAY_LEAVE_CANCEL |
           (config->statement_cache_size ? MAY_PREPARE : 0u);
}

bool pooler_is_ruled_out(const pgev_config *config) {
    return config->pooler == POOLER_NO;
}
