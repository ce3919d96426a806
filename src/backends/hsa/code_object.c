#include "backends/hsa/code_object.h"

#include "backends/hsa/msgpack.h"
#include "base/elf_file.h"
#include "base/order.h"

#include <stdlib.h>

#define MACHINE_AMDGPU 224
#define NOTE_METADATA 32
#define NOTE_OWNER "AMDGPU"

static bool is(struct gt_text text, const char *word)
{
	return text.size == strlen(word) && memcmp(text.bytes, word, text.size) == 0;
}

static bool extend(size_t *size, const struct gt_elf_file *file, uint64_t offset, uint64_t length)
{
	if (!gt_elf_file_holds(file, offset, length))
		return false;
	*size = GT_MAX(*size, offset + length);
	return true;
}

static int measure(struct gt_elf_file *file, struct gt_text bytes, size_t *size,
		   struct gt_error *err)
{
	Elf64_Shdr section, names;
	Elf64_Phdr segment;

	if (!gt_elf_file_init(file, bytes.bytes, bytes.size))
		return gt_fail(err, "the code object has no ELF header");
	if (file->header.e_ident[EI_CLASS] != ELFCLASS64 ||
	    file->header.e_machine != MACHINE_AMDGPU)
		return gt_fail(err, "the ELF file is not for an AMD GPU");
	if (file->header.e_type != ET_DYN)
		return gt_fail(err, "the code object has not been linked");
	if (!gt_elf_file_holds_segments(file) || !gt_elf_file_holds_sections(file))
		return gt_fail(err,
			       "the code object is cut off or damaged: its tables lie outside it");
	*size = gt_elf_file_headers_end(file);
	for (size_t i = 0; gt_elf_file_segment(file, i, &segment); i++)
		if (!extend(size, file, segment.p_offset, segment.p_filesz) ||
		    (segment.p_type == PT_LOAD && segment.p_filesz > segment.p_memsz))
			return gt_fail(err, "segment %zu lies outside the code object", i);
	for (size_t i = 0; gt_elf_file_section(file, i, &section); i++) {
		if (section.sh_type != SHT_NOBITS &&
		    !extend(size, file, section.sh_offset, section.sh_size))
			return gt_fail(err, "section %zu lies outside the code object", i);
		if (section.sh_type == SHT_DYNSYM &&
		    (!gt_elf_file_section(file, section.sh_link, &names) ||
		     names.sh_type != SHT_STRTAB))
			return gt_fail(err, "the code object's symbols have no names");
	}
	return 0;
}

int gt_hsa_code_measure(const void *bytes, size_t limit, size_t *size, struct gt_error *err)
{
	struct gt_elf_file file;

	return measure(&file, (struct gt_text){bytes, limit}, size, err);
}

static const char *keep(struct gt_hsa_code *code, struct gt_msgpack *in)
{
	struct gt_text text = gt_msgpack_string(in);
	const char *copy = gt_arena_copy(&code->texts, text.bytes, text.size);

	in->failed |= !copy;
	return copy;
}

static void read_param(struct gt_hsa_code *code, struct gt_hsa_kernel *kernel,
		       struct gt_msgpack *in)
{
	uint64_t offset = 0, size = 0;
	struct gt_text kind = {"", 0};

	for (uint64_t left = gt_msgpack_map(in); left && !in->failed; left--) {
		struct gt_text key = gt_msgpack_string(in);

		if (is(key, ".offset"))
			offset = gt_msgpack_unsigned(in);
		else if (is(key, ".size"))
			size = gt_msgpack_unsigned(in);
		else if (is(key, ".value_kind"))
			kind = gt_msgpack_string(in);
		else
			gt_msgpack_skip(in);
	}
	if (kind.size > strlen("hidden_") &&
	    is((struct gt_text){kind.bytes, strlen("hidden_")}, "hidden_"))
		return;
	struct gt_hsa_param *param = gt_array_push(&code->params);

	in->failed |= !param || !kind.size || offset < kernel->argument_bytes ||
		      offset > GT_HSA_ARGUMENT_BYTES_LIMIT ||
		      size > GT_HSA_ARGUMENT_BYTES_LIMIT - offset;
	if (in->failed)
		return;
	*param = (struct gt_hsa_param){offset, size,
				       is(kind, "global_buffer") && size == sizeof(uint64_t)};
	kernel->param_count++;
	kernel->argument_bytes = offset + size;
}

static void read_kernel(struct gt_hsa_code *code, struct gt_msgpack *in)
{
	struct gt_hsa_kernel kernel = {.first_param = code->params.count};

	for (uint64_t left = gt_msgpack_map(in); left && !in->failed; left--) {
		struct gt_text key = gt_msgpack_string(in);

		if (is(key, ".name"))
			kernel.name = keep(code, in);
		else if (is(key, ".vgpr_count"))
			kernel.registers = gt_msgpack_unsigned(in);
		else if (is(key, ".args"))
			for (uint64_t count = gt_msgpack_array(in); count && !in->failed; count--)
				read_param(code, &kernel, in);
		else
			gt_msgpack_skip(in);
	}
	in->failed |= !kernel.name || !gt_array_push(&code->kernels);
	if (!in->failed)
		code->kernels.items[code->kernels.count - 1] = kernel;
}

static void read_metadata(struct gt_hsa_code *code, struct gt_msgpack *in)
{
	for (uint64_t left = gt_msgpack_map(in); left && !in->failed; left--) {
		struct gt_text key = gt_msgpack_string(in);

		if (is(key, "amdhsa.target"))
			code->target = keep(code, in);
		else if (is(key, "amdhsa.kernels"))
			for (uint64_t count = gt_msgpack_array(in); count && !in->failed; count--)
				read_kernel(code, in);
		else
			gt_msgpack_skip(in);
	}
}

static uint64_t padded(uint64_t size)
{
	return (size + 3) & ~UINT64_C(3);
}

/* Returns how many of them were metadata. */
static int read_notes(struct gt_hsa_code *code, const char *file, Elf64_Shdr section,
		      struct gt_error *err)
{
	uint64_t end = section.sh_offset + section.sh_size;
	int found = 0;

	for (uint64_t at = section.sh_offset; at + sizeof(Elf64_Nhdr) <= end;) {
		Elf64_Nhdr note;

		memcpy(&note, file + at, sizeof(note));
		uint64_t owner = at + sizeof(note), content = owner + padded(note.n_namesz);

		if (content + note.n_descsz > end)
			return gt_fail(err, "offset %zu: a note runs past its section", (size_t)at);
		at = content + padded(note.n_descsz);
		if (note.n_type != NOTE_METADATA || note.n_namesz != sizeof(NOTE_OWNER) ||
		    memcmp(file + owner, NOTE_OWNER, sizeof(NOTE_OWNER)) != 0)
			continue;
		const unsigned char *start = (const unsigned char *)file + content;
		struct gt_msgpack in = {start, start + note.n_descsz, false};

		read_metadata(code, &in);
		if (in.failed)
			return gt_fail(err, "offset %td: the kernels' metadata is damaged",
				       (const char *)in.next - file);
		found++;
	}
	return found;
}

static int read_variables(struct gt_hsa_code *code, const struct gt_elf_file *file,
			  const Elf64_Shdr *table, struct gt_error *err)
{
	struct gt_elf_symbols symbols;

	if (!gt_elf_file_symbols(file, table, &symbols))
		return gt_fail(err, "the names of the code object's symbols are damaged");
	/* Names may share their bytes, and must not multiply the file's size. */
	uint64_t budget = 16 * symbols.names.size;

	for (size_t i = 0; i < symbols.count; i++) {
		Elf64_Sym symbol = gt_elf_symbol(&symbols, i);

		if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || !symbol.st_shndx ||
		    !symbol.st_size)
			continue;
		const char *name = gt_elf_string(symbols.names, symbol.st_name);
		size_t length = strlen(name);

		if (symbol.st_name >= symbols.names.size || length > budget)
			return gt_fail(err, "the name of the code object's symbol %zu is damaged",
				       i);
		budget -= length;
		if (length > 3 && strcmp(name + length - 3, ".kd") == 0)
			continue;
		struct gt_hsa_variable variable = {gt_arena_copy(&code->texts, name, length),
						   symbol.st_size};

		if (!variable.name || !gt_array_push(&code->variables))
			return gt_fail_memory(err);
		code->variables.items[code->variables.count - 1] = variable;
	}
	return 0;
}

static int compare_kernels(const void *left, const void *right)
{
	return strcmp(((const struct gt_hsa_kernel *)left)->name,
		      ((const struct gt_hsa_kernel *)right)->name);
}

int gt_hsa_code_read(struct gt_hsa_code *code, struct gt_text file, struct gt_error *err)
{
	bool has_metadata = false, has_symbols = false;
	size_t size, note_bytes = 0;
	struct gt_elf_file elf;
	Elf64_Shdr section;

	*code = (struct gt_hsa_code){.target = ""};
	if (measure(&elf, file, &size, err))
		return -1;
	for (size_t i = 0; gt_elf_file_section(&elf, i, &section); i++) {
		int result = 0;

		/* Sections that overlap could make a small file take minutes. */
		if (section.sh_type == SHT_NOTE && (note_bytes += section.sh_size) > file.size)
			return gt_fail(err, "the code object's notes overlap");
		if (section.sh_type == SHT_NOTE && !has_metadata)
			result = read_notes(code, file.bytes, section, err);
		if (section.sh_type == SHT_DYNSYM && !has_symbols)
			result = read_variables(code, &elf, &section, err);
		if (result < 0)
			return -1;
		has_metadata |= result > 0;
		has_symbols |= section.sh_type == SHT_DYNSYM;
	}
	if (!has_metadata)
		return gt_fail(err, "the code object has no metadata of version 3 or later");
	gt_array_sort(&code->kernels, compare_kernels);
	return 0;
}

const struct gt_hsa_kernel *gt_hsa_code_kernel(const struct gt_hsa_code *code, const char *name)
{
	if (!code->kernels.count)
		return NULL;
	return bsearch(&(struct gt_hsa_kernel){.name = name}, code->kernels.items,
		       code->kernels.count, sizeof(*code->kernels.items), compare_kernels);
}

const struct gt_hsa_variable *gt_hsa_code_variable(const struct gt_hsa_code *code, const char *name)
{
	for (size_t i = 0; i < code->variables.count; i++)
		if (strcmp(code->variables.items[i].name, name) == 0)
			return &code->variables.items[i];
	return NULL;
}

void gt_hsa_code_finish(struct gt_hsa_code *code)
{
	free(code->kernels.items);
	free(code->params.items);
	free(code->variables.items);
	gt_arena_finish(&code->texts);
	*code = (struct gt_hsa_code){0};
}
