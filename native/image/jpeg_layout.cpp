#include "image/jpeg_layout.h"

#include <algorithm>

namespace feedline::image {
namespace {

// Whether table `number` is a prefix code with no code of all ones, and no symbol above `largest`.
bool IsSound(const JHUFF_TBL* const* tables, int number, uint8_t largest) {
  if (number < 0 || number >= NUM_HUFF_TBLS || tables[number] == nullptr) return false;
  const JHUFF_TBL& table = *tables[number];
  uint32_t code = 0, symbols = 0;
  for (int length = 1; length <= 16; ++length, code <<= 1) {
    code += table.bits[length];
    symbols += table.bits[length];
    if (code >> length != 0 || symbols > 256) return false;
  }
  return largest == 255 || std::all_of(table.huffval, table.huffval + symbols,
                                       [=](uint8_t symbol) { return symbol <= largest; });
}

HuffmanSpec ToSpec(const JHUFF_TBL& table) {
  HuffmanSpec spec;
  size_t symbols = 0;
  for (int length = 1; length <= 16; ++length) symbols += spec.counts[length] = table.bits[length];
  std::copy_n(table.huffval, std::min(symbols, spec.symbols.size()), spec.symbols.begin());
  return spec;
}

}  // namespace

bool HasSoundTables(const jpeg_decompress_struct& info) {
  if (info.Ss != 0 || info.Se != 63 || info.Ah != 0 || info.Al != 0) return false;
  for (int i = 0; i < info.comps_in_scan; ++i) {
    const jpeg_component_info& component = *info.cur_comp_info[i];
    const int quantizers = component.quant_tbl_no;
    if (quantizers < 0 || quantizers >= NUM_QUANT_TBLS || !info.quant_tbl_ptrs[quantizers] ||
        !IsSound(info.dc_huff_tbl_ptrs, component.dc_tbl_no, 15) ||
        !IsSound(info.ac_huff_tbl_ptrs, component.ac_tbl_no, 255)) {
      return false;
    }
  }
  return true;
}

bool StartScan(const jpeg_decompress_struct& info, ScanDecoder& scan) {
  HuffmanSpec dc[MAX_COMPS_IN_SCAN], ac[MAX_COMPS_IN_SCAN];
  ScanDecoder::Layout layout{};
  layout.components = info.comps_in_scan;
  // A component that is alone has units of one block, whatever its sampling.
  const bool alone = layout.components == 1;
  for (int i = 0; i < layout.components; ++i) {
    const jpeg_component_info& component = *info.cur_comp_info[i];
    const int blocks = alone ? 1 : component.h_samp_factor * component.v_samp_factor;
    if (layout.blocks + blocks > ScanDecoder::kMostBlocks) return false;
    std::fill_n(layout.membership + layout.blocks, blocks, i);
    layout.blocks += blocks;
    dc[i] = ToSpec(*info.dc_huff_tbl_ptrs[component.dc_tbl_no]);
    ac[i] = ToSpec(*info.ac_huff_tbl_ptrs[component.ac_tbl_no]);
    layout.dc[i] = &dc[i];
    layout.ac[i] = &ac[i];
  }
  const uint32_t unit_width = DCTSIZE * (alone ? 1 : info.max_h_samp_factor);
  layout.units_per_row = (info.image_width + unit_width - 1) / unit_width;
  layout.restart_interval = info.restart_interval;
  return scan.Start({info.src->next_input_byte, info.src->bytes_in_buffer}, layout);
}

std::optional<JpegFrame> OrdinaryFrame(const jpeg_decompress_struct& info) {
  const int components = info.num_components;
  if (info.scale_denom != 1 ||
      info.jpeg_color_space != (components == 1 ? JCS_GRAYSCALE : JCS_YCbCr)) {
    return std::nullopt;
  }
  JpegFrame frame{info.image_height,
                  info.image_width,
                  components,
                  info.max_h_samp_factor,
                  info.max_v_samp_factor,
                  {},
                  info.dct_method == JDCT_IFAST,
                  info.do_fancy_upsampling != 0};
  for (int i = 0; i < components; ++i) {
    const jpeg_component_info& component = info.comp_info[i];
    const int most = i == 0 && components == 3 ? 2 : 1;
    if (info.cur_comp_info[i] != &component || component.h_samp_factor > most ||
        component.v_samp_factor > most) {
      return std::nullopt;
    }
    frame.quantizers[i] = info.quant_tbl_ptrs[component.quant_tbl_no]->quantval;
  }
  // libjpeg does not upsample smoothly from fewer than three columns.
  const bool subsampled = frame.luma_across * frame.luma_down > 1;
  if (frame.smooth && subsampled && frame.width <= 4) return std::nullopt;
  return frame;
}

}  // namespace feedline::image
