/* A host that exports no Lua functions, as one that links Lua statically does by default. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "../../src/shield/abi.h"
#include "support.h"

static void test_the_refusal_says_how_to_link_the_host(void **state) {
    void *library = dlopen(getenv("PGEV_PLUGIN"), RTLD_NOW | RTLD_LOCAL);
    assert_non_null(library);
    const shield_plugin_abi_v1 *(*entry)(void) = NULL;
    *(void **)&entry = dlsym(library, "shield_plugin_get_v1");
    shield_plugin_create_args_v1 args = {
        .instance_id = "main",
        .config_json = "{\"database\":\"game\",\"username\":\"game\",\"query_timeout_ms\":1000}"};
    shield_plugin_instance_v1 *instance = NULL;
    shield_error_v1 error = {0};
    assert_int_equal(entry()->create(&args, &instance, NULL), 0);
    /* This is no Lua state, so the plugin must not touch it. */
    assert_int_not_equal(instance->register_lua(instance, (void *)state, &error), 0);
    assert_non_null(strstr(error.message, "-rdynamic"));
    instance->shutdown(instance);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_refusal_says_how_to_link_the_host)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
