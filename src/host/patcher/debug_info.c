#include "host/patcher/debug_info.h"

#include <elfutils/libdw.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEBUG_ROOT "/usr/lib/debug"
/* The note's three words and "GNU". */
#define BUILD_ID_OFFSET 16

static struct gt_text build_id(const struct gt_elf *elf)
{
	struct gt_text note = gt_elf_content(elf, gt_elf_section(elf, ".note.gnu.build-id"));

	if (note.size <= BUILD_ID_OFFSET || note.size > BUILD_ID_OFFSET + 64)
		return (struct gt_text){0};
	return (struct gt_text){note.bytes + BUILD_ID_OFFSET, note.size - BUILD_ID_OFFSET};
}

static bool is_debug_file(const char *path, struct gt_text id, struct gt_elf *debug)
{
	struct gt_text content;
	struct gt_error ignored;

	if (gt_elf_map(path, &content, &ignored) < 0 ||
	    gt_elf_init_sections(debug, path, content.bytes, content.size, &ignored) < 0)
		return false;
	struct gt_text own = build_id(debug);

	return own.size == id.size && memcmp(own.bytes, id.bytes, id.size) == 0;
}

bool gt_debug_file_open(const struct gt_elf *elf, struct gt_elf *debug, char path[PATH_MAX])
{
	static const char *const places[][2] = {{"", ""}, {"", "/.debug"}, {DEBUG_ROOT, ""}};
	struct gt_text id = build_id(elf),
		       link = gt_elf_content(elf, gt_elf_section(elf, ".gnu_debuglink"));
	char original[PATH_MAX];

	if (!id.size)
		return false;
	char *end = stpcpy(path, DEBUG_ROOT "/.build-id/");

	for (size_t i = 0; i < id.size; i++)
		end += sprintf(end, i ? "%02x" : "%02x/", (uint8_t)id.bytes[i]);
	stpcpy(end, ".debug");
	if (is_debug_file(path, id, debug))
		return true;
	if (!link.size || !realpath(elf->path, original))
		return false;
	const char *folder = dirname(original);

	for (size_t i = 0; i < GT_COUNT_OF(places); i++)
		if (snprintf(path, PATH_MAX, "%s%s%s/%.*s", places[i][0], folder, places[i][1],
			     (int)GT_MIN(link.size, NAME_MAX), link.bytes) < PATH_MAX &&
		    is_debug_file(path, id, debug))
			return true;
	return false;
}

static void mark_unit(struct gt_module *module, Dwarf_Die *unit)
{
	const struct gt_module_function *last = module->functions.items + module->functions.count;
	const char *name = dwarf_diename(unit);
	const char *source = name ? gt_arena_copy(&module->arena, name, strlen(name)) : NULL;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0;
	     source && (next = dwarf_ranges(unit, next, &base, &start, &end)) > 0;)
		for (struct gt_module_function *function = gt_module_function_at(module, start);
		     function && function < last && function->address < end && !function->source;
		     function++)
			function->source = source;
}

void gt_module_find_sources(struct gt_module *module)
{
	const struct gt_elf *holder = module->debug.file.bytes ? &module->debug : &module->elf;

	if (!gt_elf_section(holder, ".debug_info") || elf_version(EV_CURRENT) == EV_NONE)
		return;
	/* libelf writes to its image when it expands a compressed section, so it reads the file. */
	int fd = open(holder->path, O_RDONLY | O_CLOEXEC);
	Dwarf *dwarf = fd < 0 ? NULL : dwarf_begin(fd, DWARF_C_READ);
	Dwarf_Die unit;

	for (Dwarf_CU *next = NULL;
	     dwarf && dwarf_get_units(dwarf, next, &next, NULL, NULL, &unit, NULL) == 0;)
		mark_unit(module, &unit);
	dwarf_end(dwarf);
	if (fd >= 0)
		close(fd);
}
