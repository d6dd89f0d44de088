//! Branches, calls, barriers, waits and the MODE register.

use super::Result;
use super::number::{Mode, Type, bit_field, ones, sign_extend};
use super::program::{Action, on_registers};
use super::syntax::{Line, call_of};
use super::wave::{M0, Place, Status, VCC, Wave};

/// These order memory, or affect only speed. Here every access is complete and visible at once.
const WITHOUT_EFFECT: &[&str] = &[
    "buffer_gl0_inv",
    "buffer_gl1_inv",
    "buffer_inv",
    "buffer_invl2",
    "buffer_wbinvl1",
    "buffer_wbinvl1_vol",
    "buffer_wbl2",
    "s_clause",
    "s_dcache_inv",
    "s_dcache_wb",
    "s_delay_alu",
    "s_inst_prefetch",
    "s_nop",
    "s_set_inst_prefetch_distance",
    "s_setprio",
    "s_sleep",
    "s_waitcnt",
    "s_waitcnt_depctr",
    "s_waitcnt_vscnt",
    "v_nop",
];

pub fn decode(line: &mut Line) -> Result<Option<Action>> {
    if WITHOUT_EFFECT.contains(&line.mnemonic) {
        line.skip_rest();
        return Ok(Some(on_registers(|_| {})));
    }
    let mnemonic = line.mnemonic;
    Ok(Some(match mnemonic {
        "s_endpgm" => on_registers(|wave| wave.status = Status::Ended),
        "s_barrier" => on_registers(|wave| wave.status = Status::AtBarrier),
        "s_trap" | "s_sethalt" | "s_code_end" => {
            line.skip_rest();
            Box::new(|_, _| Err("the kernel traps".into()))
        }
        "s_sendmsg" if line.flag("sendmsg(MSG_DEALLOC_VGPRS)") => on_registers(|wave| wave.limits.vgprs = 0),
        "s_branch" => branch(line, |_| true)?,
        "s_cbranch_scc0" => branch(line, |wave| !wave.scc)?,
        "s_cbranch_scc1" => branch(line, |wave| wave.scc)?,
        "s_cbranch_vccz" => branch(line, |wave| wave.scalar(wave.mask_at(VCC)) == 0)?,
        "s_cbranch_vccnz" => branch(line, |wave| wave.scalar(wave.mask_at(VCC)) != 0)?,
        "s_cbranch_execz" => branch(line, |wave| wave.exec() == 0)?,
        "s_cbranch_execnz" => branch(line, |wave| wave.exec() != 0)?,
        "s_getpc_b64" => {
            let result = line.place(Type::U64)?;
            on_registers(move |wave| wave.set_scalar(result, wave.pc))
        }
        "s_setpc_b64" => {
            let target = line.place(Type::U64)?;
            on_registers(move |wave| wave.pc = wave.scalar(target))
        }
        "s_swappc_b64" => {
            let (link, target) = (line.place(Type::U64)?, line.place(Type::U64)?);
            on_registers(move |wave| {
                let target = wave.scalar(target);
                wave.set_scalar(link, wave.pc);
                wave.pc = target;
            })
        }
        "s_round_mode" => set_mode(0, 4, line.place(Type::U32)?),
        "s_denorm_mode" => set_mode(4, 4, line.place(Type::U32)?),
        "s_setreg_b32" | "s_setreg_imm32_b32" => {
            let (first, width) = mode_field(line)?;
            set_mode(first, width, line.place(Type::U32)?)
        }
        "s_getreg_b32" => {
            let (result, (first, width)) = (line.place(Type::U32)?, mode_field(line)?);
            on_registers(move |wave| {
                wave.set_scalar(result, bit_field(wave.mode.bits().into(), first, width))
            })
        }
        "s_set_gpr_idx_on" => index_vgprs(line)?,
        "s_set_gpr_idx_off" => on_registers(|wave| wave.is_indexing = false),
        _ => return Ok(None),
    }))
}

fn branch(line: &mut Line, is_taken: fn(&Wave) -> bool) -> Result<Action> {
    let distance = 4 * sign_extend(line.immediate()?, 16);
    Ok(on_registers(move |wave| {
        if is_taken(wave) {
            wave.pc = wave.pc.wrapping_add_signed(distance);
        }
    }))
}

/// The first bit and the width in `hwreg(HW_REG_MODE, 4, 2)`.
fn mode_field(line: &mut Line) -> Result<(u32, u32)> {
    let field = line.take(|word| match call_of("hwreg", word)?.split(", ").collect::<Vec<_>>()[..] {
        ["HW_REG_MODE"] => Some((0, 32)),
        ["HW_REG_MODE", first, width] => Some((first.parse().ok()?, width.parse().ok()?)),
        _ => None,
    });
    field.ok_or_else(|| "unknown hardware register".into())
}

fn set_mode(first: u32, width: u32, source: Place) -> Action {
    let mask = (ones(width) << first) as u32;
    Box::new(move |wave, _| {
        wave.mode = Mode::new(wave.mode.bits() & !mask | (wave.scalar(source) as u32) << first & mask)?;
        Ok(())
    })
}

/// M0 gets the index in its low byte, and from bit 12 the operands that it applies to.
fn index_vgprs(line: &mut Line) -> Result<Action> {
    let index = line.place(Type::U32)?;
    let operands = line.take(|word| {
        let bit = |name| ["SRC0", "SRC1", "SRC2", "DST"].iter().position(|known| *known == name);
        call_of("gpr_idx", word)?.split(',').map(|name| Some(1 << bit(name)?)).sum::<Option<u32>>()
    });
    let operands = operands.ok_or("unknown indexing mode")?;
    Ok(on_registers(move |wave| {
        wave.sgprs[M0] = wave.sgprs[M0] & !0xf0ff | operands << 12 | wave.scalar(index) as u32 & 0xff;
        wave.is_indexing = true;
    }))
}
