/* Sizes that are smaller in a fuzzing build. A run is then quick, and inputs of a few kilobytes
 * reach the code that refills and spills. */
#ifndef GT_BASE_FUZZING_H
#define GT_BASE_FUZZING_H

#ifdef __has_feature
#if __has_feature(coverage_sanitizer)
#define GT_SIZE_OR_FUZZING(usual, fuzzing) (fuzzing)
#endif
#endif

#ifndef GT_SIZE_OR_FUZZING
#define GT_SIZE_OR_FUZZING(usual, fuzzing) (usual)
#endif

#endif
