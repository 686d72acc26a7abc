/* Stands in for the header of this name in Nordic's SDK. Applications make a model's file names
 * with it. Each macro expands its arguments first. */
#ifndef NPUC_AXON_STRINGIZATION_H
#define NPUC_AXON_STRINGIZATION_H

#define NPUC_QUOTE(text) #text
#define NPUC_PASTE(first, second, third) first##second##third

#define PPCAT2(first, second) NPUC_PASTE(first, second, )
#define PPCAT3(first, second, third) NPUC_PASTE(first, second, third)
#define STRINGIZE(text) NPUC_QUOTE(text)
#define STRINGIZE_2_CONCAT(first, second) STRINGIZE(PPCAT2(first, second))
#define STRINGIZE_3_CONCAT(first, second, third) STRINGIZE(PPCAT3(first, second, third))

#endif
