/* The little that patching needs to know about an x86-64 instruction. */
#ifndef GT_HOST_PATCHER_INSTRUCTION_H
#define GT_HOST_PATCHER_INSTRUCTION_H

#include "base/names.h"

enum gt_flow {
	GT_FLOW_ON,
	GT_FLOW_STOP, /* A return or a trap. */
	GT_FLOW_JUMP,
	GT_FLOW_BRANCH,	      /* A conditional jump. */
	GT_FLOW_OTHER_BRANCH, /* loop, jrcxz and xbegin, which have no other form. */
	GT_FLOW_CALL,
	GT_FLOW_INDIRECT_JUMP,
	GT_FLOW_INDIRECT_CALL,
};

/* What a memory operand is measured from. */
enum gt_base {
	GT_BASE_OTHER, /* Also when there is no such operand. */
	GT_BASE_RIP,
	GT_BASE_RSP,
	GT_BASE_RBP,
	GT_BASE_ABSOLUTE,
};

struct gt_x86_instruction {
	const uint8_t *bytes;
	uint64_t address;
	uint64_t target;      /* Of a direct jump, branch or call. */
	int64_t displacement; /* With GT_BASE_RIP, the address itself. */
	uint8_t size;
	uint8_t flow;
	uint8_t base;
	uint8_t opcode; /* Its last byte. */
	uint8_t modrm_offset;
	uint8_t displacement_offset;
	bool is_indexed;
	bool is_address_only; /* lea */
	bool is_padding;
	bool sets_frame_pointer;
	int32_t stack_growth; /* Of a push, or of a subtraction from rsp. */
};

bool gt_x86_decode(struct gt_text code, uint64_t address, struct gt_x86_instruction *instruction);

static inline bool gt_x86_is_direct(const struct gt_x86_instruction *instruction)
{
	return instruction->flow >= GT_FLOW_JUMP && instruction->flow <= GT_FLOW_CALL;
}

static inline bool gt_x86_calls(const struct gt_x86_instruction *instruction)
{
	return instruction->flow == GT_FLOW_CALL || instruction->flow == GT_FLOW_INDIRECT_CALL;
}

/* Whether the next instruction can run after it. */
static inline bool gt_x86_goes_on(const struct gt_x86_instruction *instruction)
{
	return instruction->flow != GT_FLOW_STOP && instruction->flow != GT_FLOW_JUMP &&
	       instruction->flow != GT_FLOW_INDIRECT_JUMP;
}

#endif
