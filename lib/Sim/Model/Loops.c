#include "Sim/Model/Loops.h"

#include <string.h>

int successorsOf(Code code, int index, int successors[2]) {
  const Instruction *instruction = &code.instructions[index];
  bool jumps = instruction->kind == CLASS_BRANCH &&
               (instruction->target < 0 || strcmp(instruction->mnemonic, "s_branch") == 0);
  int count = 0;
  if (instruction->kind != CLASS_END && !jumps && index + 1 < code.count)
    successors[count++] = index + 1;
  if (instruction->target >= 0 && instruction->target < code.count)
    successors[count++] = instruction->target;
  return count;
}

/// The reachable instructions, numbered by a depth-first search, and the edges into each.
typedef struct Graph {
  int visited;
  int *inOrder;
  int *entered, *left; ///< `visited` when the search came to an instruction, and when it was done.
  int *firstEdge, *nextEdge; ///< Edge 2i + s + 1 is successor s of instruction i; 0 ends a list.
} Graph;

static Graph searchGraph(Arena *arena, Code code, int entry) {
  Graph graph = {.inOrder = ARENA_NEW(arena, int, code.count),
                 .entered = ARENA_NEW(arena, int, code.count),
                 .left = ARENA_NEW(arena, int, code.count),
                 .firstEdge = ARENA_NEW(arena, int, code.count),
                 .nextEdge = ARENA_NEW(arena, int, 2 * code.count + 1)};
  int *stack = ARENA_NEW(arena, int, code.count);
  int *followed = ARENA_NEW(arena, int, code.count);
  int depth = 0;
  stack[depth++] = entry;
  while (depth > 0) {
    int from = stack[depth - 1];
    if (!graph.entered[from]) {
      graph.inOrder[graph.visited] = from;
      graph.entered[from] = ++graph.visited;
    }
    int successors[2] = {0};
    if (followed[from] == successorsOf(code, from, successors)) {
      graph.left[from] = graph.visited;
      --depth;
      continue;
    }
    int to = successors[followed[from]];
    int edge = 2 * from + ++followed[from];
    graph.nextEdge[edge] = graph.firstEdge[to];
    graph.firstEdge[to] = edge;
    if (!graph.entered[to])
      stack[depth++] = to;
  }
  return graph;
}

static bool descendsFrom(const Graph *graph, int instruction, int ancestor) {
  return graph->entered[instruction] >= graph->entered[ancestor] &&
         graph->entered[instruction] <= graph->left[ancestor];
}

/// Gives `loop` all that lies below `header` and leads back to it. Returns false if nothing does.
static bool claimBody(const Graph *graph, int header, int loop, int *ofInstruction, int *stack) {
  bool found = false;
  int depth = 0;
  stack[depth++] = header;
  while (depth > 0) {
    for (int edge = graph->firstEdge[stack[--depth]]; edge; edge = graph->nextEdge[edge]) {
      int from = (edge - 1) / 2;
      if (!descendsFrom(graph, from, header) || ofInstruction[from] == loop)
        continue;
      found = true;
      ofInstruction[from] = loop;
      if (from != header)
        stack[depth++] = from;
    }
  }
  return found;
}

Loops findLoops(Arena *arena, Code code, int entry) {
  Graph graph = searchGraph(arena, code, entry);
  Loops loops = {.count = 1,
                 .headers = ARENA_NEW(arena, int, code.count + 1),
                 .parents = ARENA_NEW(arena, int, code.count + 1),
                 .ofInstruction = ARENA_NEW(arena, int, code.count)};
  loops.headers[0] = entry;
  int *stack = ARENA_NEW(arena, int, code.count);
  // Outer headers come first in the search's order, so inner loops claim their bodies last.
  for (int i = 0; i < graph.visited; ++i) {
    int header = graph.inOrder[i];
    int parent = loops.ofInstruction[header];
    if (claimBody(&graph, header, loops.count, loops.ofInstruction, stack)) {
      loops.headers[loops.count] = header;
      loops.parents[loops.count++] = parent;
    }
  }
  return loops;
}

bool loopContains(const Loops *loops, int loop, int instruction) {
  int inner = loops->ofInstruction[instruction];
  while (inner != loop && inner != 0)
    inner = loops->parents[inner];
  return inner == loop;
}
