/* What debug information adds: a stripped file's names, and each function's source file. */
#ifndef GT_HOST_PATCHER_DEBUG_INFO_H
#define GT_HOST_PATCHER_DEBUG_INFO_H

#include "host/patcher/module.h"

/* The file that holds this one's symbols and DWARF, found as debuggers find it and with the same
 * build ID. It stays mapped until the process ends. False when there is none. */
bool gt_debug_file_open(const struct gt_elf *elf, struct gt_elf *debug, char path[PATH_MAX]);

/* Sets the `source` of each function that a compilation unit covers. */
void gt_module_find_sources(struct gt_module *module);

#endif
