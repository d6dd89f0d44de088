use ptx_link_build::Kernels;

fn main() {
    Kernels::new("../kernels").gpus(["sm_75", "sm_90", "gfx90a", "gfx11-generic"]).build();
}
