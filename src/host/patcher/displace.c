#include "host/patcher/displace.h"

#include "host/image.h"

/* A loop that reaches into the first bytes moves whole, if it is no longer than this. */
#define DISPLACED_LIMIT 4096

static bool decode_at(struct gt_text code, const struct gt_module_function *function, uint64_t at,
		      struct gt_x86_instruction *instruction)
{
	return at < code.size && gt_x86_decode((struct gt_text){code.bytes + at, code.size - at},
					       function->address + at, instruction);
}

/* The smallest range that no branch from outside jumps into. */
static uint64_t enclose_loops(const struct gt_inner_branches *branches)
{
	uint64_t end = GT_JUMP_SIZE;

	for (size_t i = 0; i < branches->list.count; i++)
		if (branches->list.items[i].target < end)
			end = GT_MAX(end, branches->list.items[i].end);
	return end;
}

static const char *obstacle_in(const struct gt_x86_instruction *instruction, bool is_last)
{
	if (instruction->flow == GT_FLOW_OTHER_BRANCH ||
	    (instruction->flow == GT_FLOW_INDIRECT_CALL && instruction->base == GT_BASE_RSP))
		return "one of its first instructions cannot be moved";
	/* Unwinders must find the return address of a call in the function itself. */
	if (gt_x86_calls(instruction) && !is_last)
		return "a call returns into its first bytes";
	return NULL;
}

const char *gt_displace_measure(struct gt_text code, struct gt_module_function *function,
				const struct gt_inner_branches *branches)
{
	uint64_t end = enclose_loops(branches), at = 0;
	bool has_loop = end > GT_JUMP_SIZE, goes_on = true, begins[DISPLACED_LIMIT];
	struct gt_x86_instruction instruction;

	if (has_loop && (end > DISPLACED_LIMIT - 16 || branches->has_indirect))
		return GT_BRANCH_OBSTACLE;
	memset(begins, 0, end + 16);
	for (; at < end; at += instruction.size) {
		bool is_past_end = at >= function->size;

		/* A short function may borrow the padding after it. */
		if (!decode_at(code, function, at, &instruction) ||
		    at + instruction.size > function->room ||
		    (is_past_end && (goes_on || !instruction.is_padding)))
			return "it is shorter than a jump";
		const char *obstacle = obstacle_in(&instruction, at + instruction.size >= end);

		if (obstacle)
			return has_loop ? GT_BRANCH_OBSTACLE : obstacle;
		goes_on = !is_past_end && gt_x86_goes_on(&instruction);
		begins[at] = true;
	}
	for (size_t i = 0; i < branches->list.count; i++)
		if (branches->list.items[i].target < at && !begins[branches->list.items[i].target])
			return GT_BRANCH_OBSTACLE;
	function->displaced = at;
	return NULL;
}

struct move {
	struct gt_code *out;
	const struct gt_module_function *function;
	uint32_t places[DISPLACED_LIMIT]; /* Where each instruction went, by its old offset. */
};

/* Fills the 32 bits at `field` with the distance from the end of the code so far. */
static void point_at_module(struct gt_code *out, size_t field, uint64_t address)
{
	uint32_t distance = (uint32_t)(address - out->bytes.size);
	uint32_t *fixup = gt_array_push(&out->fixups);

	out->bytes.failed |= !fixup;
	if (out->bytes.failed)
		return;
	memcpy(out->bytes.data + field, &distance, sizeof(distance));
	*fixup = (uint32_t)field;
}

static void add_relative(struct gt_code *out, const char *opcode, uint64_t address)
{
	gt_buffer_text(&out->bytes, opcode);
	gt_buffer_append(&out->bytes, &(uint32_t){0}, 4);
	point_at_module(out, out->bytes.size - 4, address);
}

static void add_branch(struct move *move, const char *opcode, uint64_t target)
{
	struct gt_buffer *bytes = &move->out->bytes;
	uint64_t offset = target - move->function->address;

	if (offset >= move->function->displaced) {
		add_relative(move->out, opcode, target);
		return;
	}
	gt_buffer_text(bytes, opcode);
	gt_buffer_append(bytes, &(uint32_t){move->places[offset] - (uint32_t)bytes->size - 4}, 4);
}

static void add_copy(struct gt_code *out, const struct gt_x86_instruction *instruction)
{
	size_t start = out->bytes.size;

	gt_buffer_append(&out->bytes, instruction->bytes, instruction->size);
	if (instruction->base == GT_BASE_RIP)
		point_at_module(out, start + instruction->displacement_offset,
				(uint64_t)instruction->displacement);
}

/* Pushes the original return address and jumps, with every register and flag as it was. */
static void add_call(struct gt_code *out, const struct gt_x86_instruction *call)
{
	enum {
		CALL_TO_JUMP = 0x10 /* In the ModRM byte. */
	};

	add_relative(out, "\x50\x50\x48\x8d\x05", /* push rax; push rax; lea rax, [rip+...] */
		     call->address + call->size);
	gt_buffer_text(&out->bytes, "\x48\x89\x44\x24\x08\x58"); /* mov [rsp+8], rax; pop rax */
	if (call->flow == GT_FLOW_CALL) {
		add_relative(out, "\xe9", call->target);
		return;
	}
	add_copy(out, call);
	if (!out->bytes.failed)
		out->bytes.data[out->bytes.size - call->size + call->modrm_offset] += CALL_TO_JUMP;
}

static void add_all(struct move *move, struct gt_text code)
{
	const struct gt_module_function *function = move->function;
	struct gt_x86_instruction instruction = {0};
	uint64_t at = 0;

	for (; at < function->displaced && decode_at(code, function, at, &instruction);
	     at += instruction.size) {
		const char condition[] = {0x0f, (char)(0x80 | (instruction.opcode & 0x0f)), 0};

		move->places[at] = (uint32_t)move->out->bytes.size;
		if (gt_x86_calls(&instruction))
			add_call(move->out, &instruction);
		else if (instruction.flow == GT_FLOW_JUMP)
			add_branch(move, "\xe9", instruction.target);
		else if (instruction.flow == GT_FLOW_BRANCH)
			add_branch(move, condition, instruction.target);
		else
			add_copy(move->out, &instruction);
	}
	if (gt_x86_goes_on(&instruction) && !gt_x86_calls(&instruction))
		add_relative(move->out, "\xe9", function->address + at);
}

void gt_displace(struct gt_code *out, struct gt_text code,
		 const struct gt_module_function *function)
{
	size_t size = out->bytes.size, fixup_count = out->fixups.count;
	struct move move;

	move.out = out;
	move.function = function;
	memset(move.places, 0, function->displaced * sizeof(*move.places));
	/* The first pass only finds where forward branches must lead. */
	add_all(&move, code);
	out->bytes.size = size;
	out->fixups.count = fixup_count;
	add_all(&move, code);
}
