#include "stream/packed.h"

#include "base/varint.h"

/* Most of these are 0 in any one event: a bit for each says whether it follows. */
#define FIELDS(FIELD)                                                                              \
	FIELD(event->start)                                                                        \
	FIELD(event->duration)                                                                     \
	FIELD(event->kind)                                                                         \
	FIELD(event->flags)                                                                        \
	FIELD(event->process)                                                                      \
	FIELD(event->name)                                                                         \
	FIELD(event->category)                                                                     \
	FIELD(event->thread)                                                                       \
	FIELD(event->correlation)                                                                  \
	FIELD(event->arg_count)                                                                    \
	FIELD(event->launch_start)                                                                 \
	FIELD(event->stream)                                                                       \
	FIELD(event->device)                                                                       \
	FIELD(event->direction)                                                                    \
	FIELD(event->bytes)                                                                        \
	FIELD(event->count)                                                                        \
	FIELD(event->grid[0])                                                                      \
	FIELD(event->grid[1])                                                                      \
	FIELD(event->grid[2])                                                                      \
	FIELD(event->block[0])                                                                     \
	FIELD(event->block[1])                                                                     \
	FIELD(event->block[2])

#define FIELD_COUNT 22
#define TYPE_BITS 3

_Static_assert(sizeof(struct gt_event) == 128, "a new field of events must be listed in FIELDS");

void gt_pack_numbers(struct gt_buffer *out, const uint64_t *numbers, size_t count)
{
	uint32_t present = 0;
	char *head = gt_buffer_reserve(out, sizeof(present) + count * GT_VARINT_LONGEST);

	if (!head)
		return;
	uint8_t *at = (uint8_t *)head + sizeof(present);

#pragma GCC unroll 32
	for (size_t i = 0; i < count; i++) {
		if (numbers[i]) {
			present |= UINT32_C(1) << i;
			at = gt_varint_put(at, numbers[i]);
		}
	}
	memcpy(head, &present, sizeof(present));
	out->size += (size_t)((char *)at - head);
}

__attribute__((flatten)) void gt_pack_head(struct gt_buffer *out, const struct gt_event *event)
{
#define PACK(field) (uint64_t)(field),
	const uint64_t numbers[] = {FIELDS(PACK)};
#undef PACK

	gt_pack_numbers(out, numbers, GT_COUNT_OF(numbers));
}

void gt_pack_args(struct gt_buffer *out, const struct gt_event *event)
{
	for (uint32_t i = 0; i < event->arg_count; i++) {
		const struct gt_arg *arg = &event->args[i];

		gt_buffer_varint(out, (uint64_t)arg->key << TYPE_BITS | arg->type);
		gt_buffer_varint(out, gt_arg_holds_text(arg->type) ? arg->text.size
								   : arg->unsigned_integer);
		if (gt_arg_holds_text(arg->type))
			gt_buffer_append(out, arg->text.bytes, arg->text.size);
	}
}

static inline uint64_t take(const uint8_t **at, const uint8_t *end)
{
	uint64_t value = 0;

	*at = gt_varint_get(*at, end, &value);
	return value;
}

struct gt_text gt_unpack_numbers(struct gt_text record, uint64_t *numbers, size_t count)
{
	uint32_t present;
	const uint8_t *at = (const uint8_t *)record.bytes + sizeof(present);
	const uint8_t *end = (const uint8_t *)record.bytes + record.size;

	memcpy(&present, record.bytes, sizeof(present));
#pragma GCC unroll 32
	for (size_t i = 0; i < count; i++)
		numbers[i] = present >> i & 1 ? take(&at, end) : 0;
	return (struct gt_text){(const char *)at, (size_t)(end - at)};
}

__attribute__((flatten)) void gt_unpack_head(struct gt_text record, struct gt_event *event,
					     struct gt_unpacked_args *rest)
{
	uint64_t numbers[FIELD_COUNT], *next = numbers;

	rest->packed = gt_unpack_numbers(record, numbers, FIELD_COUNT);
#define UNPACK(field) (field) = (__typeof__(field))*next++;
	FIELDS(UNPACK)
#undef UNPACK
	event->args = NULL;
}

bool gt_unpack_args(struct gt_event *event, struct gt_unpacked_args *rest)
{
	const uint8_t *at = (const uint8_t *)rest->packed.bytes, *end = at + rest->packed.size;
	const struct gt_arg *room = gt_array_reach(&rest->args, event->arg_count);

	if (!room)
		return false;
	for (uint32_t i = 0; i < event->arg_count; i++) {
		struct gt_arg *arg = &rest->args.items[i];
		uint64_t key_and_type = take(&at, end), value = take(&at, end);

		arg->key = (gt_name)(key_and_type >> TYPE_BITS);
		arg->type = (enum gt_arg_type)(key_and_type & ((1 << TYPE_BITS) - 1));
		if (gt_arg_holds_text(arg->type)) {
			arg->text = (struct gt_text){(const char *)at, value};
			at += value;
		} else {
			arg->unsigned_integer = value;
		}
	}
	event->args = rest->args.items;
	return true;
}
