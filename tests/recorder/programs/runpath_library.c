/* Only this library's RUNPATH leads to the plugin. */
#include "plugins.h"

void use_plugin(void) {
    free(entry_of(dlopen("libplugin_a.so", RTLD_NOW))(5003));
}
