// The settings of a description, for the code that reads them.
#ifndef ATTN_GENERATE_SETTINGS_H
#define ATTN_GENERATE_SETTINGS_H

#include "Generate/Description.h"

typedef enum Setting {
  SET_BATCH_SIZE,
  SET_N_HEAD,
  SET_N_KV_HEAD,
  SET_N_CTX,
  SET_N_CTX_Q,
  SET_N_CTX_KV,
  SET_D_HEAD,
  SET_D_VALUE,
  SET_V_SLICE,
  SET_LAYOUT,
  SET_KV_LAYOUT,
  SET_RANK,
  SET_TYPE,
  SET_KV_TYPE,
  SET_V_TYPE,
  SET_OUT_TYPE,
  SET_LSE,
  SET_SCALE,
  SET_SOFTCAP,
  SET_CAUSAL,
  SET_ALIGN,
  SET_WINDOW_LEFT,
  SET_WINDOW_RIGHT,
  SET_MASK,
  SET_BIAS,
  SET_BIAS_TYPE,
  SET_Q_LENS,
  SET_KV_LENS,
  SET_KV_STARTS,
  SET_MAX_N_CTX_Q,
  SET_PAGE_SIZE,
  SET_PAGES,
  SET_MAX_PAGES,
  SET_SINKS,
  SET_Q_SCALE,
  SET_K_SCALE,
  SET_V_SCALE,
  SET_DROPOUT,
  SET_ORIGIN,
  SET_SPLIT_KV,
  SET_SCORE,
  SET_SCORE_TABLE,
  SET_VISIBLE,
  SET_VISIBLE_TABLE,
  SET_BLOCKS,
  SET_BLOCK_ROWS,
  SET_BLOCK_KEYS,
  SET_BLOCK_MAP,
  SET_APPEND_KV,
  SET_SLOT_TYPE,
  SET_COMPUTE_SCALES,
  SET_BACKWARD,
  SET_D_LSE,
  SET_D_BIAS,
  SET_D_SINKS,
  SET_D_TABLE,
  SET_D_OUT_TYPE,
  SET_GRADIENT_TYPE,
  SET_MEMREFS,
  SET_ROW_PADDING,
  SET_POSITION_STRIDE,
  SET_OPTIONS,
  SET_FUNCTION,
  SETTING_COUNT
} Setting;

/// Each value has been checked. Null where it is not set, or is a switch that is off.
struct Description {
  char *values[SETTING_COUNT];
};

const char *settingName(Setting setting);

static inline bool isSet(const Description *description, Setting setting) {
  return description->values[setting] != NULL;
}
static inline const char *textOr(const Description *description, Setting setting,
                                 const char *absent) {
  return isSet(description, setting) ? description->values[setting] : absent;
}
/// Null if it is not set, or there is no setting of that name.
const char *textOfSetting(const Description *description, const char *name);
bool isSetTo(const Description *description, Setting setting, const char *word);
/// A dynamic size is ANY_SIZE.
int64_t numberOr(const Description *description, Setting setting, int64_t absent);

#endif
