/* Names for return addresses, from the symbol tables in the modules' files. */
#include "base/map.h"
#include "host/stacks/stacks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libiberty/demangle.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The demangler's work lies on the program's stack, in proportion to the name. */
#define LONGEST_MANGLED_NAME 1024
#define LONGEST_NAME 200

struct symbol {
	uint64_t address;
	uint32_t size;
	uint32_t name;
};

struct module {
	struct module *next;
	uintptr_t base;
	char path[PATH_MAX];
	char *file; /* Mapped, for the sake of its names. */
	size_t file_size;
	const char *names;
	size_t names_size;
	GT_ARRAY(struct symbol) symbols;
};

static struct module *modules;

static bool holds(const struct module *module, uint64_t offset, uint64_t size)
{
	return offset <= module->file_size && size <= module->file_size - offset;
}

static int by_address(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

static void read_symbols(struct module *module, const Elf64_Shdr *table, const Elf64_Shdr *names)
{
	if (!holds(module, table->sh_offset, table->sh_size) || table->sh_offset % 8 ||
	    !holds(module, names->sh_offset, names->sh_size))
		return;
	const Elf64_Sym *entries = (const Elf64_Sym *)(module->file + table->sh_offset);

	module->names = module->file + names->sh_offset;
	module->names_size = names->sh_size;
	for (size_t i = 0; i < table->sh_size / sizeof(*entries); i++) {
		const Elf64_Sym *entry = &entries[i];
		bool is_code = ELF64_ST_TYPE(entry->st_info) == STT_FUNC && entry->st_size &&
			       entry->st_shndx != SHN_UNDEF && entry->st_name < names->sh_size;
		struct symbol *symbol = is_code ? gt_array_push(&module->symbols) : NULL;

		if (symbol)
			*symbol = (struct symbol){entry->st_value, (uint32_t)entry->st_size,
						  entry->st_name};
	}
	if (module->symbols.count)
		qsort(module->symbols.items, module->symbols.count, sizeof(struct symbol),
		      by_address);
}

/* The full table if the file was not stripped of it, and else the exported symbols. */
static void find_symbols(struct module *module)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)module->file;
	const Elf64_Shdr *best = NULL;

	if (!holds(module, 0, sizeof(*header)) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    !holds(module, header->e_shoff, header->e_shnum * sizeof(*best)) || header->e_shoff % 8)
		return;
	const Elf64_Shdr *sections = (const Elf64_Shdr *)(module->file + header->e_shoff);

	for (size_t i = 0; i < header->e_shnum; i++)
		if (sections[i].sh_type == SHT_SYMTAB ||
		    (sections[i].sh_type == SHT_DYNSYM && !best))
			best = &sections[i];
	if (best && best->sh_link < header->e_shnum)
		read_symbols(module, best, &sections[best->sh_link]);
}

static void load(struct module *module, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (!realpath(path, module->path))
		strncpy(module->path, path, sizeof(module->path) - 1);
	if (fd < 0)
		return;
	void *file = fstat(fd, &status) < 0
			     ? MAP_FAILED
			     : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	close(fd);
	if (file == MAP_FAILED)
		return;
	module->file = file;
	module->file_size = (size_t)status.st_size;
	find_symbols(module);
}

struct search {
	uintptr_t address;
	uintptr_t base;
	const char *path;
};

static int match_module(struct dl_phdr_info *library, size_t size, void *context)
{
	struct search *search = context;

	(void)size;
	for (size_t i = 0; i < library->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &library->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD &&
		    search->address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
			search->base = library->dlpi_addr;
			search->path = *library->dlpi_name ? library->dlpi_name : "/proc/self/exe";
			return 1;
		}
	}
	return 0;
}

/* NULL for code that belongs to no file, such as a JIT compiler's. */
static const struct module *module_at(uintptr_t address)
{
	struct search search = {.address = address};
	struct module *module = modules;

	if (!dl_iterate_phdr(match_module, &search))
		return NULL;
	while (module && module->base != search.base)
		module = module->next;
	if (module || !(module = calloc(1, sizeof(*module))))
		return module;
	module->base = search.base;
	load(module, search.path);
	module->next = modules;
	return modules = module;
}

static int compare_to_range(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct symbol *symbol = item;

	return address < symbol->address ? -1 : address - symbol->address >= symbol->size;
}

static void collect(const char *piece, size_t size, void *out)
{
	gt_buffer_append(out, piece, size);
}

static void add_function(struct gt_buffer *out, const struct module *module, uint64_t offset)
{
	const struct symbol *symbol =
		module->symbols.count
			? bsearch(&offset, module->symbols.items, module->symbols.count,
				  sizeof(*symbol), compare_to_range)
			: NULL;
	size_t begin = out->size;

	if (!symbol) {
		gt_buffer_text(out, "??");
		return;
	}
	const char *name = module->names + symbol->name;
	size_t room = module->names_size - symbol->name, size = strnlen(name, room);

	if (size >= GT_MIN(room, LONGEST_MANGLED_NAME) ||
	    !cplus_demangle_v3_callback(name, DMGL_NO_OPTS, collect, out)) {
		out->size = begin;
		gt_buffer_append(out, name, size);
	}
	if (out->size - begin > LONGEST_NAME) {
		out->size = begin + LONGEST_NAME;
		gt_buffer_text(out, "...");
	}
}

void gt_native_frame_describe(struct gt_buffer *out, const void *address)
{
	/* Inside the call instruction: what follows it may be another line, or another function. */
	uintptr_t call = (uintptr_t)address - 1;
	const struct module *module = module_at(call);

	if (!module) {
		gt_buffer_printf(out, "?? (+0x%" PRIxPTR ")\n", call);
		return;
	}
	add_function(out, module, call - module->base);
	gt_buffer_printf(out, " (%s+0x%" PRIxPTR ")\n", module->path, call - module->base);
}

void gt_native_frames_forget(void)
{
	while (modules) {
		struct module *module = modules;

		modules = module->next;
		if (module->file)
			munmap(module->file, module->file_size);
		free(module->symbols.items);
		free(module);
	}
}
