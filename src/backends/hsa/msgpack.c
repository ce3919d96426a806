#include "backends/hsa/msgpack.h"

enum type {
	INVALID,
	MAP,
	ARRAY,
	UNSIGNED,
	STRING,
	OTHER
};

struct item {
	enum type type;
	uint64_t number; /* A value, a count or a length. */
	const unsigned char *bytes;
};

/* By first byte, from 0xc0: the width of the number that follows, and what comes after that. */
static const struct {
	uint8_t type, width, fixed_bytes;
	bool number_is_length;
} forms[32] = {
	{OTHER, 0, 0, false},	 {INVALID, 0, 0, false},  {OTHER, 0, 0, false},
	{OTHER, 0, 0, false},	 {OTHER, 1, 0, true},	  {OTHER, 2, 0, true},
	{OTHER, 4, 0, true},	 {OTHER, 1, 1, true},	  {OTHER, 2, 1, true},
	{OTHER, 4, 1, true},	 {OTHER, 4, 0, false},	  {OTHER, 8, 0, false},
	{UNSIGNED, 1, 0, false}, {UNSIGNED, 2, 0, false}, {UNSIGNED, 4, 0, false},
	{UNSIGNED, 8, 0, false}, {OTHER, 1, 0, false},	  {OTHER, 2, 0, false},
	{OTHER, 4, 0, false},	 {OTHER, 8, 0, false},	  {OTHER, 0, 2, false},
	{OTHER, 0, 3, false},	 {OTHER, 0, 5, false},	  {OTHER, 0, 9, false},
	{OTHER, 0, 17, false},	 {STRING, 1, 0, true},	  {STRING, 2, 0, true},
	{STRING, 4, 0, true},	 {ARRAY, 2, 0, false},	  {ARRAY, 4, 0, false},
	{MAP, 2, 0, false},	 {MAP, 4, 0, false},
};

static bool has(struct gt_msgpack *in, uint64_t size)
{
	in->failed |= size > (uint64_t)(in->end - in->next);
	return !in->failed;
}

static struct item read_item(struct gt_msgpack *in)
{
	unsigned first = has(in, 1) ? *in->next++ : 0;
	struct item item = {OTHER, 0, NULL};
	uint64_t size = 0;

	if (first < 0x80) {
		item = (struct item){UNSIGNED, first, NULL};
	} else if (first < 0xa0) {
		item = (struct item){first < 0x90 ? MAP : ARRAY, first & 0xf, NULL};
	} else if (first < 0xc0) {
		size = first & 0x1f;
		item = (struct item){STRING, size, NULL};
	} else if (first < 0xe0) {
		item.type = forms[first - 0xc0].type;
		for (int i = 0; i < forms[first - 0xc0].width && has(in, 1); i++)
			item.number = item.number << 8 | *in->next++;
		size = forms[first - 0xc0].fixed_bytes +
		       (forms[first - 0xc0].number_is_length ? item.number : 0);
	}
	in->failed |= item.type == INVALID;
	/* Each member takes a byte at least, which bounds the loops of those who count them. */
	if (!has(in, item.type == MAP || item.type == ARRAY ? item.number : size))
		return (struct item){0};
	item.bytes = in->next;
	in->next += size;
	return item;
}

static struct item expect(struct gt_msgpack *in, enum type type)
{
	struct item item = read_item(in);

	in->failed |= item.type != type;
	return in->failed ? (struct item){.bytes = (const unsigned char *)""} : item;
}

uint64_t gt_msgpack_map(struct gt_msgpack *in)
{
	return expect(in, MAP).number;
}

uint64_t gt_msgpack_array(struct gt_msgpack *in)
{
	return expect(in, ARRAY).number;
}

uint64_t gt_msgpack_unsigned(struct gt_msgpack *in)
{
	return expect(in, UNSIGNED).number;
}

struct gt_text gt_msgpack_string(struct gt_msgpack *in)
{
	struct item item = expect(in, STRING);

	return (struct gt_text){(const char *)item.bytes, item.number};
}

void gt_msgpack_skip(struct gt_msgpack *in)
{
	for (uint64_t left = 1; left && !in->failed; left--) {
		struct item item = read_item(in);

		left += item.type == MAP ? 2 * item.number : item.type == ARRAY ? item.number : 0;
	}
}
