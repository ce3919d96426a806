#include "host/patcher/module.h"

#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "host/patcher/debug_info.h"

#include <inttypes.h>
#include <libiberty/demangle.h>
#include <stdio.h>
#include <stdlib.h>

const char *const gt_stub_sections[] = {".plt", ".plt.got", ".plt.sec", ".iplt", NULL};

struct discovery {
	struct gt_module *module;
	GT_ARRAY(struct gt_unwind_entry) entries;
};

/* Of several names for one address, the first is the one that people know. */
static int compare_symbols(const void *left, const void *right)
{
	const struct gt_symbol *a = left, *b = right;

	if (a->address != b->address)
		return gt_compare_unsigned(a->address, b->address);
	if (a->is_local != b->is_local)
		return a->is_local - b->is_local;
	size_t a_marks = strspn(a->name, "_"), b_marks = strspn(b->name, "_");

	return a_marks != b_marks ? gt_compare_unsigned(a_marks, b_marks)
				  : strcmp(a->name, b->name);
}

static int compare_entries(const void *left, const void *right)
{
	const struct gt_unwind_entry *a = left, *b = right;

	return gt_compare_unsigned(a->address, b->address);
}

static bool is_code(const struct gt_elf *elf, uint64_t address, uint64_t size)
{
	return size && size <= gt_elf_memory(elf, address, PF_X).size;
}

static int read_symbols(struct gt_module *module, struct gt_error *err)
{
	const struct gt_elf *elf =
		module->debug.file.bytes && gt_elf_section(&module->debug, ".symtab")
			? &module->debug
			: &module->elf;
	struct gt_elf_symbols table;

	if (!gt_elf_file_best_symbols(&elf->file, &table))
		return 0;
	for (size_t i = 0; i < table.count; i++) {
		Elf64_Sym symbol = gt_elf_symbol(&table, i);
		const char *name = gt_elf_string(table.names, symbol.st_name);

		if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
		    !*name || !is_code(&module->elf, symbol.st_value, GT_MAX(symbol.st_size, 1)))
			continue;
		struct gt_symbol *added = gt_array_push(&module->symbols);

		if (!added)
			return gt_fail_memory(err);
		*added = (struct gt_symbol){symbol.st_value, symbol.st_size, name,
					    ELF64_ST_BIND(symbol.st_info) == STB_LOCAL};
	}
	gt_array_sort(&module->symbols, compare_symbols);
	return 0;
}

static int add_entry(void *context, const struct gt_unwind_entry *entry, struct gt_error *err)
{
	struct discovery *discovery = context;

	if (!is_code(&discovery->module->elf, entry->address, entry->size))
		return 0;
	struct gt_unwind_entry *added = gt_array_push(&discovery->entries);

	if (!added)
		return gt_fail_memory(err);
	*added = *entry;
	return 0;
}

static int add_function(struct gt_module *module, struct gt_module_function found,
			struct gt_error *err)
{
	char label[256];

	for (size_t i = 0; i < found.symbol_count; i++)
		found.size = GT_MAX(found.size, found.symbols[i].size);
	found.size = found.size ? found.size : found.unwind.size;
	if (!found.size)
		return 0;
	if (found.symbol_count) {
		found.name = found.symbols->name;
	} else {
		snprintf(label, sizeof(label), "%.200s+0x%" PRIx64, module->name, found.address);
		found.name = gt_arena_copy(&module->arena, label, strlen(label));
	}
	struct gt_module_function *added = found.name ? gt_array_push(&module->functions) : NULL;

	if (!added)
		return gt_fail_memory(err);
	*added = found;
	return 0;
}

/* A function is what a symbol or an unwind entry begins, or both. */
static int merge(struct discovery *discovery, struct gt_error *err)
{
	struct gt_module *module = discovery->module;
	const struct gt_symbol *symbols = module->symbols.items;
	const struct gt_unwind_entry *entries = discovery->entries.items;
	size_t symbol = 0, entry = 0;

	while (symbol < module->symbols.count || entry < discovery->entries.count) {
		struct gt_module_function found = {.address = UINT64_MAX};

		if (symbol < module->symbols.count) {
			found.address = symbols[symbol].address;
			found.symbols = &symbols[symbol];
		}
		if (entry < discovery->entries.count)
			found.address = GT_MIN(found.address, entries[entry].address);
		for (; symbol < module->symbols.count && symbols[symbol].address == found.address;
		     symbol++)
			found.symbol_count++;
		while (entry < discovery->entries.count && entries[entry].address == found.address)
			found.unwind = entries[entry++];
		if (add_function(module, found, err) < 0)
			return -1;
	}
	return 0;
}

static void measure_room(struct gt_module *module)
{
	struct gt_module_function *farthest = NULL;
	size_t next_symbol = 0;

	for (size_t i = 0; i < module->functions.count; i++) {
		struct gt_module_function *function = &module->functions.items[i];
		const struct gt_symbol *symbols = module->symbols.items;

		function->room = gt_elf_memory(&module->elf, function->address, PF_X).size;
		if (i + 1 < module->functions.count)
			function->room =
				GT_MIN(function->room, function[1].address - function->address);
		while (next_symbol < module->symbols.count &&
		       symbols[next_symbol].address <= function->address)
			next_symbol++;
		if (next_symbol < module->symbols.count)
			function->room = GT_MIN(function->room,
						symbols[next_symbol].address - function->address);
		if (function->room < function->size) {
			function->overlaps = true;
			function->first_side_entry = function->room;
		}
		if (farthest && function->address < farthest->address + farthest->size)
			function->overlaps = true;
		if (!farthest ||
		    function->address + function->size > farthest->address + farthest->size)
			farthest = function;
	}
}

static void mark_start_and_linker_stubs(struct gt_module *module)
{
	struct gt_module_function *start =
		gt_module_function_at(module, module->elf.file.header.e_entry);

	if (start && gt_elf_segment(&module->elf, PT_INTERP))
		start->is_fragment = true;
	for (size_t i = 0; gt_stub_sections[i]; i++) {
		const Elf64_Shdr *section = gt_elf_section(&module->elf, gt_stub_sections[i]);

		for (size_t j = 0; section && j < module->functions.count; j++)
			if (module->functions.items[j].address - section->sh_addr <
			    section->sh_size)
				module->functions.items[j].is_fragment = true;
	}
}

/* These runtimes walk the stack by its return addresses, or keep none there. */
static int refuse_managed_code(const struct gt_module *module, struct gt_error *err)
{
	static const char *const signs[][2] = {{"_ZN2v88internal", "V8"},
					       {"caml_call_gc", "OCaml"},
					       {"caml_c_call", "OCaml"},
					       {"hs_init_ghc", "Haskell"}};
	const char *language = gt_elf_section(&module->elf, ".go.buildinfo") ? "Go" : NULL;

	for (size_t i = 0; i < module->symbols.count && !language; i++)
		for (size_t k = 0; k < GT_COUNT_OF(signs); k++)
			if (gt_starts_with(module->symbols.items[i].name, signs[k][0]))
				language = signs[k][1];
	if (language)
		return gt_fail(err,
			       "%s: holds the runtime of %s, whose collector needs the stack as it "
			       "left it; "
			       "use that language's own tracer",
			       module->elf.path, language);
	return 0;
}

static int find_names(struct gt_module *module, struct gt_error *err)
{
	if (!gt_elf_section(&module->elf, ".debug_info") &&
	    !gt_debug_file_open(&module->elf, &module->debug, module->debug_path))
		module->debug = (struct gt_elf){0};
	return read_symbols(module, err) < 0 ? -1 : refuse_managed_code(module, err);
}

int gt_module_init(struct gt_module *module, const char *path, const void *bytes, size_t size,
		   struct gt_error *err)
{
	struct discovery discovery = {.module = module};
	int status = -1;

	*module = (struct gt_module){.name = gt_file_name(path)};
	if (gt_elf_init(&module->elf, path, bytes, size, err) == 0 &&
	    find_names(module, err) == 0 &&
	    gt_unwind_read(&module->elf, add_entry, &discovery, err) == 0) {
		gt_array_sort(&discovery.entries, compare_entries);
		status = merge(&discovery, err);
		measure_room(module);
		mark_start_and_linker_stubs(module);
	}
	free(discovery.entries.items);
	return status;
}

void gt_module_finish(struct gt_module *module)
{
	free(module->symbols.items);
	free(module->functions.items);
	free(module->unwind_probes.items);
	gt_catalog_finish(&module->names);
	gt_arena_finish(&module->arena);
}

struct gt_module_function *gt_module_function_at(const struct gt_module *module, uint64_t address)
{
	size_t before = gt_array_count_up_to(&module->functions, address, address);
	struct gt_module_function *function = before ? &module->functions.items[before - 1] : NULL;

	return function && address - function->address < function->size ? function : NULL;
}

const char *gt_module_demangle(struct gt_module *module, const char *name, bool with_parameters)
{
	if (!gt_starts_with(name, "_Z"))
		return name;
	gt_name mangled = gt_catalog_name(&module->names, name);
	gt_name shown = gt_catalog_demangle(&module->names, mangled);
	/* The catalog has shown by now that the name does not grow without bound. */
	char *bare =
		with_parameters || shown == mangled ? NULL : cplus_demangle_v3(name, DMGL_ANSI);

	if (bare)
		shown = gt_catalog_name(&module->names, bare);
	free(bare);
	return gt_catalog_text(&module->names, shown).bytes;
}
