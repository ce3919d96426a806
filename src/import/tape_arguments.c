#include "import/tape_arguments.h"

#include "base/json_check.h"
#include "base/varint.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

gt_name gt_tape_name_uncached(struct gt_tape_arguments *arguments,
			      const struct gt_tape_process *process, uint64_t number)
{
	size_t slot = number % GT_COUNT_OF(arguments->recent);
	struct gt_text text = gt_tape_string(process, number);

	arguments->recent[slot].process = process;
	arguments->recent[slot].number = number;
	return arguments->recent[slot].name =
		       gt_names_add(&arguments->catalog->names, text.bytes, text.size);
}

static bool is_argument(const struct gt_field *field)
{
	return field->role <= GT_ROLE_STATUS || field->role > GT_ROLE_BLOCK_Z;
}

size_t gt_tape_add_keys(struct gt_tape_arguments *arguments, const struct gt_layout *layout)
{
	struct gt_catalog *catalog = arguments->catalog;
	size_t first = arguments->keys.count;
	const gt_name *last = gt_array_reach(&arguments->keys, first + layout->field_count);

	if (!last) {
		catalog->failed = true;
		return first;
	}
	for (size_t i = 0; i < layout->field_count; i++)
		if (is_argument(&layout->fields[i]))
			arguments->keys.items[first + i] =
				gt_catalog_name(catalog, layout->fields[i].name);
	arguments->keys.items[first + layout->field_count] =
		gt_catalog_name(catalog, layout->tail_name);
	return first;
}

static void add(struct gt_tape_arguments *arguments, struct gt_arg arg)
{
	struct gt_arg *slot = arguments->list.count < arguments->list.capacity
				      ? &arguments->list.items[arguments->list.count++]
				      : gt_array_push(&arguments->list);

	if (slot)
		*slot = arg;
	else
		arguments->catalog->failed = true;
}

static struct gt_arg double_argument(gt_name key, uint64_t bits, char text[32])
{
	double value;

	memcpy(&value, &bits, sizeof(value));
	snprintf(text, 32, "%.15g", value);
	if (strtod(text, NULL) != value)
		snprintf(text, 32, "%.17g", value);
	return (struct gt_arg){key, isfinite(value) ? GT_ARG_JSON : GT_ARG_TEXT,
			       .text = {text, strlen(text)}};
}

static void add_field(struct gt_tape_arguments *arguments, const struct gt_tape_process *process,
		      const struct gt_field *field, gt_name key, uint64_t value, char text[32])
{
	const char *name =
		field->enumeration ? gt_tape_value_name(process, field->enumeration, value) : NULL;
	enum gt_arg_type type = field->type == GT_FIELD_INT	  ? GT_ARG_INT
				: field->type == GT_FIELD_POINTER ? GT_ARG_POINTER
								  : GT_ARG_UINT;

	if (name)
		add(arguments, (struct gt_arg){key, GT_ARG_TEXT, .text = {name, strlen(name)}});
	else if (field->type == GT_FIELD_DOUBLE)
		add(arguments, double_argument(key, value, text));
	else if (field->type != GT_FIELD_STRING)
		add(arguments, (struct gt_arg){key, type, .unsigned_integer = value});
	else if (value)
		add(arguments,
		    (struct gt_arg){key, GT_ARG_TEXT, .text = gt_tape_string(process, value)});
}

/* False when the tail is malformed. */
static bool add_tail(struct gt_tape_arguments *arguments, const struct gt_tape_process *process,
		     struct gt_text tail)
{
	const uint8_t *at = (const uint8_t *)tail.bytes, *end = at + tail.size;

	for (uint64_t code, value; at < end;) {
		if (!(at = gt_varint_get(at, end, &code)) || !(at = gt_varint_get(at, end, &value)))
			return false;
		enum gt_tail_argument type = (enum gt_tail_argument)(code % 8);
		struct gt_arg arg = {gt_tape_name(arguments, process, code / 8), GT_ARG_TEXT,
				     .unsigned_integer = value};

		if (type <= GT_TAIL_POINTER) {
			arg.type = type == GT_TAIL_INT	  ? GT_ARG_INT
				   : type == GT_TAIL_UINT ? GT_ARG_UINT
							  : GT_ARG_POINTER;
		} else if (type == GT_TAIL_STRING_TEXT || type == GT_TAIL_STRING_JSON) {
			arg.text = gt_tape_string(process, value);
		} else if (type <= GT_TAIL_INLINE_JSON && value <= (uint64_t)(end - at)) {
			arg.text = (struct gt_text){(const char *)at, value};
			at += value;
		} else {
			return false;
		}
		/* Exporters copy JSON as it is, and a stranger may have written this. */
		if ((type == GT_TAIL_INLINE_JSON || type == GT_TAIL_STRING_JSON) &&
		    gt_json_is_valid(arg.text.bytes, arg.text.size))
			arg.type = GT_ARG_JSON;
		add(arguments, arg);
	}
	return true;
}

void gt_tape_fill_arguments(struct gt_tape_arguments *arguments, struct gt_tape_process *process,
			    const struct gt_layout *layout, size_t first_key,
			    const uint64_t *fields, struct gt_text tail, struct gt_event *event)
{
	if (arguments->catalog->failed)
		return;
	const gt_name *keys = arguments->keys.items + first_key;

	arguments->list.count = 0;
	for (size_t i = 0; i < layout->field_count; i++) {
		const struct gt_field *field = &layout->fields[i];

		if (is_argument(field))
			add_field(arguments, process, field, keys[i], fields[i],
				  arguments->numbers[i]);
		else if (field->role >= GT_ROLE_BLOCK_X)
			event->block[field->role - GT_ROLE_BLOCK_X] = (uint32_t)fields[i];
		else if (field->role >= GT_ROLE_GRID_X)
			event->grid[field->role - GT_ROLE_GRID_X] = (uint32_t)fields[i];
	}
	if (layout->tail_role == GT_TAIL_TEXT && tail.size)
		add(arguments,
		    (struct gt_arg){keys[layout->field_count], GT_ARG_TEXT, .text = tail});
	if (layout->tail_role == GT_TAIL_ARGUMENTS && !add_tail(arguments, process, tail))
		gt_tape_add_note(process, GT_NOTE_WARNING, GT_NOTE_DERIVED,
				 "some arguments are malformed, and were left out");
	event->args = arguments->list.items;
	event->arg_count = (uint32_t)arguments->list.count;
}

void gt_tape_arguments_finish(struct gt_tape_arguments *arguments)
{
	free(arguments->list.items);
	free(arguments->keys.items);
}
