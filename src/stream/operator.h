/* A framework's operators, and what its interpreter did between them. An operator is a
 * GT_EVENT_FUNCTION with the category and the arguments that PyTorch's own profiler gives it.
 * Operators nest on their thread, round the calls that they make. */
#ifndef GT_STREAM_OPERATOR_H
#define GT_STREAM_OPERATOR_H

#define GT_CATEGORY_OPERATOR "cpu_op"
#define GT_CATEGORY_OLD_OPERATOR "Operator" /* PyTorch's in 2021, as is GT_OPERATOR_OLD_DIMS. */
/* The markers of torch.profiler.record_function. */
#define GT_CATEGORY_ANNOTATION "user_annotation"
/* How the markers of an optimiser's steps begin. */
#define GT_OPTIMIZER_STEPS "Optimizer.step#"

/* JSON, with an element for each input: [[8, 16], [], [[4], [4]]] is a tensor, something else and a
 * list of tensors. */
#define GT_OPERATOR_DIMS "Input Dims"
#define GT_OPERATOR_OLD_DIMS "Input dims"
#define GT_OPERATOR_TYPES "Input type"	       /* ["float", "Scalar", "TensorList"] */
#define GT_OPERATOR_VALUES "Concrete Inputs"   /* ["", "[1, 1]", "False"] */
#define GT_OPERATOR_SEQUENCE "Sequence number" /* The same in a forward and its backward one. */
#define GT_OPERATOR_FORWARD_THREAD "Fwd thread id"

/* XLA names the operation on the GPU work itself, after its scopes: jit(step)/mlp/dot_general. */
#define GT_KERNEL_OPERATOR "operator"

/* Only tapes have these, and GT_STACK_PYTHON_KEY. A backward operator has the stack and the module
 * of its forward one. */
#define GT_OPERATOR_MODULE "module"   /* Model.layers.3.mlp */
#define GT_OPERATOR_FORWARD "forward" /* Of a backward operator: the forward one's name. */

/* A GT_EVENT_OTHER, named by its innermost frame: `count` samples in a row found the thread at
 * GT_STACK_PYTHON_KEY. They stand for the event's duration. */
#define GT_CATEGORY_PYTHON_SAMPLE "python_sample"
/* A GT_EVENT_OTHER: one run of Python's garbage collector, with GT_STACK_PYTHON_KEY. */
#define GT_CATEGORY_PYTHON_GC "python_gc"
#define GT_GC_GENERATION "generation"

#endif
