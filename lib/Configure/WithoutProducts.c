// With no product to dictate a layout, each thread takes whole rows. But where memory runs along
// the columns, the lanes of a wave share a row, so that their accesses coalesce.
#include "Configure/Config.h"

#include "Dialect/Kernel.h"

static bool isStore(MlirOperation op) { return isOp(op, "attn.store_tile"); }

static bool isReduction(MlirOperation op) { return isOp(op, "vector.multi_reduction"); }

static bool isWideLoad(MlirOperation op) {
  return isOp(op, "attn.load_tile") && columnsOf(resultOf(op, 0)) > 1;
}

int storedColumns(Arena *arena, MlirOperation kernel) {
  Ops stores = collectOps(arena, kernel, isStore);
  int columns = 1;
  for (int i = 0; i < stores.count; i++) {
    Values indices = readAccess(arena, stores.items[i]).indices;
    if (indices.count > 0)
      columns = (int)maxOf(columns, columnsOf(indices.items[indices.count - 1]));
  }
  return columns;
}

/// For a kernel that stores columns, and loads rows that are too long for one thread. One wave
/// shares those, and keeps a few lanes down the rows, since memory runs that way.
static bool shareLongRows(Arena *arena, MlirOperation kernel, int rows, Config *config) {
  // What one thread can keep in flight; and the f32 of a 32-byte sector.
  enum { MOST_COLUMNS = 32, ROW_LANES = 8 };
  // So few would leave lanes idle, so half as long a row is shared too.
  enum { FEW_ROWS = 32 };
  Ops loads = collectOps(arena, kernel, isWideLoad);
  int columns = loads.count ? columnsOf(resultOf(loads.items[0], 0)) : 1;
  int rowLanes = rows == 1 ? 1 : ROW_LANES;
  if (columns <= MOST_COLUMNS / (rows <= FEW_ROWS ? 2 : 1) || rows % rowLanes != 0)
    return false;
  int lanes = (int)powerOfTwoFactor(columns, config->chip->waveSize / rowLanes);
  config->layout = layoutOfAxes(blockedAxis(rows, 1, (unsigned)rowLanes - 1),
                                blockedAxis(columns, 1, (unsigned)((lanes - 1) * rowLanes)));
  return true;
}

void planWithoutProducts(Arena *arena, MlirOperation kernel, Config *config) {
  // A wave for each SIMD of CDNA, and 16 bytes of 16-bit elements for each lane.
  enum { MOST_THREADS = 256, LANE_COLUMNS = 8 };
  config->schedule =
      (Schedule){.rowWaves = 1, .columnWaves = 1, .depthWaves = 1, .wavesPerSimd = 1};
  Ops stores = collectOps(arena, kernel, isStore);
  int rows = 1, columns = storedColumns(arena, kernel);
  for (int i = 0; i < stores.count; i++)
    rows = (int)maxOf(rows, rowsOf(operandOf(stores.items[i], 0)));
  // A kernel that stores only scalars works on the tiles that it reduces to them.
  Ops reductions = collectOps(arena, kernel, isReduction);
  for (int i = 0; rows * columns == 1 && i < reductions.count; i++) {
    MlirValue tile = operandOf(reductions.items[i], 0);
    if (rowsOf(tile) > 1 && rankOf(tile) == 2) {
      rows = rowsOf(tile);
      columns = columnsOf(tile);
    }
  }
  if (columns == 1 && shareLongRows(arena, kernel, rows, config))
    return;
  int waveSize = config->chip->waveSize;
  int lanes =
      (int)maxOf(powerOfTwoFactor(columns, (int64_t)waveSize * LANE_COLUMNS) / LANE_COLUMNS, 1);
  int rowThreads = (int)powerOfTwoFactor(rows, MOST_THREADS / lanes);
  config->schedule.rowWaves = (int)maxOf(rowThreads * lanes / waveSize, 1);
  config->layout = layoutOfAxes(blockedAxis(rows, 1, (unsigned)((rowThreads - 1) * lanes)),
                                widestBlockedAxis(columns, LANE_COLUMNS, (unsigned)lanes - 1));
}
