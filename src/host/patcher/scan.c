/* Follows every direct branch in a module. A function's first bytes may be replaced only if nothing
 * but a call to it leads there, and its return address only if nothing depends on its value. */
#include "host/patcher/displace.h"
#include "host/patcher/imports.h"

#include <stdlib.h>

/* A table ends where its entries stop leading into the function; this bounds a hostile one. */
#define TABLE_ENTRY_BUDGET (UINT64_C(1) << 26)

struct traits {
	bool is_called;
	bool is_branched_to;
	bool uses_red_zone;
	bool enters_another;
	const struct gt_module_function *entered_by; /* One of those that jump into it. */
};

/* A branch from one function to another. */
struct edge {
	uint32_t from;
	uint32_t to;
	bool is_to_start;
};

struct scan {
	struct gt_module *module;
	struct traits *traits;
	GT_ARRAY(struct edge) edges;
	struct gt_map imports;
	uint64_t table_entries;
	/* Of the function in hand. */
	struct gt_module_function *function;
	struct gt_inner_branches branches;
	GT_ARRAY(uint64_t) references;
	bool failed;
};

static struct traits *traits_of(const struct scan *scan, const struct gt_module_function *function)
{
	return &scan->traits[function - scan->module->functions.items];
}

static void note_side_entry(struct gt_module_function *function, uint64_t address)
{
	uint64_t offset = function ? address - function->address : 0;

	if (offset && (!function->first_side_entry || offset < function->first_side_entry))
		function->first_side_entry = offset;
}

static void read_relocations(struct scan *scan, const Elf64_Shdr *section)
{
	const struct gt_elf *elf = &scan->module->elf;
	const Elf64_Shdr *table = gt_elf_linked(elf, section);
	struct gt_text content = gt_elf_content(elf, section);
	struct gt_text symbols =
		gt_elf_content(elf, table && table->sh_type == SHT_DYNSYM ? table : NULL);

	for (size_t i = 0; i < content.size / sizeof(Elf64_Rela); i++) {
		const Elf64_Rela *relocation = (const Elf64_Rela *)content.bytes + i;
		uint64_t index = ELF64_R_SYM(relocation->r_info),
			 label = (uint64_t)relocation->r_addend;

		if (ELF64_R_TYPE(relocation->r_info) == R_X86_64_RELATIVE)
			note_side_entry(gt_module_function_at(scan->module, label), label);
		if (index >= symbols.size / sizeof(Elf64_Sym))
			continue;
		enum gt_import_kind import = gt_import_named(gt_elf_string(
			elf->dynamic_strings, ((const Elf64_Sym *)symbols.bytes)[index].st_name));

		if (import != GT_IMPORT_OTHER)
			scan->failed |=
				!gt_map_set(&scan->imports, relocation->r_offset, 0, import);
	}
}

/* Whether a branch backwards closes a loop. Compilers also jump back to a shared epilogue. */
static bool comes_round(const struct scan *scan, const struct gt_x86_instruction *branch)
{
	enum {
		LONGEST_WAY_OUT = 32 /* Instructions. */
	};
	struct gt_x86_instruction instruction;
	uint64_t address = branch->target;

	for (int i = 0; i < LONGEST_WAY_OUT && address < branch->address; i++) {
		if (!gt_x86_decode(gt_elf_memory(&scan->module->elf, address, PF_X), address,
				   &instruction) ||
		    instruction.flow == GT_FLOW_STOP)
			return false;
		address += instruction.size;
		if (instruction.flow != GT_FLOW_CALL && gt_x86_is_direct(&instruction) &&
		    instruction.target >= address && instruction.target <= branch->address)
			break;
	}
	return true;
}

static void follow_inside(struct scan *scan, const struct gt_x86_instruction *instruction)
{
	struct gt_module_function *function = scan->function;
	uint64_t end = instruction->address + instruction->size - function->address;
	uint64_t target = instruction->target - function->address;

	if (instruction->flow == GT_FLOW_CALL) {
		if (target)
			function->obstacle = "it calls into its own middle";
		return;
	}
	struct gt_inner_branch *branch = gt_array_push(&scan->branches.list);

	if (branch)
		*branch = (struct gt_inner_branch){end, target};
	scan->failed |= !branch;
	if (target < end && !function->has_loop)
		function->has_loop = comes_round(scan, instruction);
}

static void follow_outside(struct scan *scan, const struct gt_x86_instruction *instruction)
{
	struct gt_module_function *functions = scan->module->functions.items;
	struct gt_module_function *to = gt_module_function_at(scan->module, instruction->target);
	bool is_call = instruction->flow == GT_FLOW_CALL;
	uint64_t stub_size;

	if (!is_call && gt_import_of_stub(&scan->imports, &scan->module->elf, instruction->target,
					  &stub_size) == GT_IMPORT_LOADER)
		scan->function->needs_caller = true;
	if (!to)
		return;
	bool is_to_start = instruction->target == to->address;

	note_side_entry(to, instruction->target);
	if (is_call) {
		traits_of(scan, to)->is_called |= is_to_start;
		to->overlaps |= !is_to_start;
		return;
	}
	struct edge *edge = gt_array_push(&scan->edges);

	if (edge)
		*edge = (struct edge){(uint32_t)(scan->function - functions),
				      (uint32_t)(to - functions), is_to_start};
	scan->failed |= !edge;
	traits_of(scan, to)->entered_by = scan->function;
	traits_of(scan, to)->is_branched_to |= is_to_start && instruction->flow != GT_FLOW_JUMP;
}

static void examine_operand(struct scan *scan, const struct gt_x86_instruction *instruction,
			    struct gt_frame frame)
{
	uint64_t frame_base = instruction->base == GT_BASE_RSP ? GT_FRAME_RSP : GT_FRAME_RBP;

	if (instruction->base == GT_BASE_RSP || instruction->base == GT_BASE_RBP) {
		if (frame.base == frame_base && instruction->displacement == frame.offset - 8 &&
		    !instruction->is_indexed && !instruction->is_address_only)
			scan->function->needs_caller = true;
		if (instruction->base == GT_BASE_RSP && instruction->displacement < 0)
			traits_of(scan, scan->function)->uses_red_zone = true;
	} else if (instruction->base == GT_BASE_RIP ? instruction->is_address_only
						    : instruction->base == GT_BASE_ABSOLUTE) {
		uint64_t *reference = gt_array_push(&scan->references);

		if (reference)
			*reference = (uint64_t)instruction->displacement;
		scan->failed |= !reference;
	}
}

/* Switches use tables of 32-bit distances from the table, or of addresses. */
static void follow_table(struct scan *scan, uint64_t address, size_t entry_size)
{
	struct gt_text table = gt_elf_memory(&scan->module->elf, address, 0);

	for (size_t at = 0; at + entry_size <= table.size; at += entry_size) {
		uint64_t target = 0;

		memcpy(&target, table.bytes + at, entry_size);
		if (entry_size == 4)
			target = address + (uint64_t)(int32_t)target;
		struct gt_module_function *to = gt_module_function_at(scan->module, target);

		if (++scan->table_entries > TABLE_ENTRY_BUDGET)
			scan->function->obstacle = "the file has too many jump tables to follow";
		if (!to || scan->function->obstacle)
			return;
		if (to == scan->function)
			note_side_entry(to, target);
	}
}

static void follow_references(struct scan *scan)
{
	for (size_t i = 0; i < scan->references.count; i++) {
		uint64_t address = scan->references.items[i];

		if (address - scan->function->address < scan->function->size) {
			note_side_entry(scan->function, address);
		} else if (scan->branches.has_indirect) {
			follow_table(scan, address, 4);
			follow_table(scan, address, 8);
		}
	}
}

/* Without an unwind entry, the frame is what the pushes before the first branch make it. */
static void guess_frame(struct gt_frame *frame, const struct gt_x86_instruction *instruction)
{
	if (instruction->sets_frame_pointer)
		frame->base = GT_FRAME_RBP;
	if (frame->base == GT_FRAME_RSP)
		frame->offset += instruction->stack_growth;
}

static void scan_function(struct scan *scan, struct gt_module_function *function)
{
	struct gt_text code = gt_elf_memory(&scan->module->elf, function->address, PF_X);
	struct gt_frame_walk walk = gt_frame_walk(&function->unwind);
	struct gt_frame frame = {GT_FRAME_RSP, 8, false};
	struct gt_x86_instruction instruction;
	/* The next function's scan covers what they share. */
	uint64_t size = GT_MIN(function->size, function->room);

	scan->function = function;
	scan->branches.list.count = scan->references.count = 0;
	scan->branches.has_indirect = false;
	for (uint64_t at = 0; at < size; at += instruction.size) {
		uint64_t address = function->address + at;

		if (!gt_x86_decode((struct gt_text){code.bytes + at, function->size - at}, address,
				   &instruction)) {
			function->obstacle = "it holds bytes that are no instruction";
			return;
		}
		if (function->unwind.size)
			frame = gt_frame_at(&walk, address);
		if (!at && !gt_frame_is_fresh(frame))
			function->is_fragment = true;
		examine_operand(scan, &instruction, frame);
		if (!function->unwind.size && !scan->branches.list.count)
			guess_frame(&frame, &instruction);
		scan->branches.has_indirect |= instruction.flow == GT_FLOW_INDIRECT_JUMP &&
					       instruction.base != GT_BASE_RIP;
		function->needs_caller |=
			gt_import_of_jump(&scan->imports, &instruction) == GT_IMPORT_LOADER;
		if (gt_x86_is_direct(&instruction))
			(instruction.target - function->address < size
				 ? follow_inside
				 : follow_outside)(scan, &instruction);
	}
	follow_references(scan);
	if (!function->obstacle)
		function->obstacle = gt_displace_measure(code, function, &scan->branches);
}

/* Only a name or a call shows for certain that code is a function of its own. */
static bool may_be_fragment(const struct scan *scan, const struct gt_module_function *function)
{
	return !function->symbol_count && !traits_of(scan, function)->is_called;
}

static void follow_edges(struct scan *scan)
{
	struct gt_module_function *functions = scan->module->functions.items;
	bool changed = true;

	for (size_t i = 0; i < scan->edges.count; i++) {
		struct edge edge = scan->edges.items[i];

		/* A loop through its own cold part would count as a call. */
		if (edge.is_to_start && functions[edge.from].is_fragment &&
		    scan->traits[edge.from].entered_by == &functions[edge.to])
			functions[edge.to].obstacle = GT_BRANCH_OBSTACLE;
		if (edge.is_to_start || functions[edge.to].is_fragment ||
		    functions[edge.from].is_fragment)
			continue;
		functions[edge.to].overlaps = true;
		scan->traits[edge.from].enters_another = true;
	}
	/* A function that another one jumps to sees that one's return address. */
	for (int round = 0; changed && round < 64; round++) {
		changed = false;
		for (size_t i = 0; i < scan->edges.count; i++) {
			struct gt_module_function *from = &functions[scan->edges.items[i].from];

			if (functions[scan->edges.items[i].to].needs_caller && !from->needs_caller)
				changed = from->needs_caller = true;
		}
	}
}

static const char *find_obstacle(const struct scan *scan, const struct gt_module_function *function)
{
	const struct traits *traits = traits_of(scan, function);

	if (function->needs_caller)
		return "it depends on its return address";
	if (may_be_fragment(scan, function) && (traits->uses_red_zone || traits->enters_another))
		return "it may be a part of another function";
	if (function->obstacle || !function->first_side_entry)
		return function->obstacle;
	return function->first_side_entry < function->displaced ? GT_BRANCH_OBSTACLE : NULL;
}

int gt_module_scan(struct gt_module *module, struct gt_error *err)
{
	struct gt_module_function *functions = module->functions.items;
	size_t count = module->functions.count;
	struct scan scan = {.module = module, .traits = calloc(count + 1, sizeof(struct traits))};

	if (!scan.traits)
		return gt_fail_memory(err);
	for (size_t i = 0; i < module->elf.section_count; i++)
		if (module->elf.sections[i].sh_type == SHT_RELA &&
		    module->elf.sections[i].sh_flags & SHF_ALLOC)
			read_relocations(&scan, &module->elf.sections[i]);
	for (size_t i = 0; i < count; i++)
		if (!functions[i].is_fragment)
			scan_function(&scan, &functions[i]);
	for (size_t i = 0; i < count; i++)
		if ((functions[i].symbol_count && strstr(functions[i].name, ".cold")) ||
		    (may_be_fragment(&scan, &functions[i]) && scan.traits[i].is_branched_to))
			functions[i].is_fragment = true;
	follow_edges(&scan);
	for (size_t i = 0; i < count; i++)
		functions[i].obstacle = find_obstacle(&scan, &functions[i]);
	scan.failed |= !gt_find_unwind_probes(module, &scan.imports);
	free(scan.traits);
	free(scan.edges.items);
	free(scan.branches.list.items);
	free(scan.references.items);
	gt_map_finish(&scan.imports);
	return scan.failed ? gt_fail_memory(err) : 0;
}
