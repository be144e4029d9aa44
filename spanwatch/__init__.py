"""Structural health monitoring on the edge.

The imports below are the one list of public names, and only type checkers and editors run through them. At
run time each name is imported when first used, so the slim install and `spanwatch --help` pay for no other.
"""

from typing import TYPE_CHECKING

from firmware_bridge.extras import needs_extra as _needs_extra

if TYPE_CHECKING:
    from edge_runtime.mechanics.fatigue.miner import sn_curve as sn_curve
    from edge_runtime.mechanics.fatigue.rainflow import Rainflow as Rainflow
    from edge_runtime.messages.alarm import Alarm as Alarm
    from edge_runtime.messages.event import Event as Event
    from edge_runtime.messages.stats import Stats as Stats
    from edge_runtime.messages.verdict import Verdict as Verdict
    from edge_runtime.models.bundle import Bundle as Bundle
    from edge_runtime.models.strength.model import MemberModel as MemberModel
    from edge_runtime.monitor.monitor import Monitor as Monitor
    from edge_runtime.service.acknowledgement import acknowledge as acknowledge
    from edge_runtime.service.service import run_service as run_service
    from edge_runtime.signals.clock import Clock as Clock
    from edge_runtime.signals.spectrum import SpectralAnalyser as SpectralAnalyser
    from edge_runtime.site.site import Site as Site
    from edge_runtime.store.downgrade import downgrade_state as downgrade_state
    from firmware_bridge.block import Block as Block
    from firmware_bridge.errors import SpanwatchError as SpanwatchError
    from firmware_bridge.files.reader import read_blocks as read_blocks
    from firmware_bridge.files.summary import inspect_file as inspect_file
    from firmware_bridge.files.table import read_table as read_table
    from firmware_bridge.wire.frames import decode_frame as decode_frame
    from firmware_bridge.wire.frames import encode_frame as encode_frame
    from spanwatch.campaign.logbook import replay_campaign as replay_campaign
    from spanwatch.campaign.parts import assess_campaigns as assess_campaigns
    from spanwatch.check import check_site as check_site
    from spanwatch.cluster import open_executor as open_executor
    from spanwatch.design.steel import Forces as Forces
    from spanwatch.design.steel import SteelChoice as SteelChoice
    from spanwatch.design.steel import design_steel as design_steel
    from spanwatch.device_bench.survey import bench_device as bench_device
    from spanwatch.field.playback import send as send
    from spanwatch.field.recorder import record as record
    from spanwatch.history.home import forget_site as forget_site
    from spanwatch.modes import identify_modes as identify_modes
    from spanwatch.modes import modes_in_files as modes_in_files
    from spanwatch.predict import predict_table as predict_table
    from spanwatch.reliability.methods import Reliability as Reliability
    from spanwatch.reliability.methods import form as form
    from spanwatch.reliability.methods import importance_sampling as importance_sampling
    from spanwatch.reliability.methods import sorm as sorm
    from spanwatch.reliability.rated import rated_beta as rated_beta
    from spanwatch.reliability.variables import Gumbel as Gumbel
    from spanwatch.reliability.variables import Lognormal as Lognormal
    from spanwatch.reliability.variables import Normal as Normal
    from spanwatch.reliability.variables import Uniform as Uniform
    from spanwatch.replay import replay_files as replay_files
    from spanwatch.replay import replay_topic as replay_topic
    from spanwatch.site_draft import draft_site as draft_site
    from spanwatch.subscriber import Subscriber as Subscriber
    from trainer.baseline.recordings import learn_site_baseline as learn_site_baseline
    from trainer.baseline.tables import learn_table_baseline as learn_table_baseline
    from trainer.baseline.tables import read_features as read_features
    from trainer.baseline.tables import score_table as score_table
    from trainer.rc_beam.brief import BeamBrief as BeamBrief
    from trainer.rc_beam.design import check_rc_beam as check_rc_beam
    from trainer.rc_beam.design import design_rc_beam as design_rc_beam
    from trainer.strength.table import Layout as Layout

    with _needs_extra("kit"):
        from spanwatch.kit.build import build_kit as build_kit

    with _needs_extra("demo"):
        from spanwatch.demo.play import run_demo as run_demo

    with _needs_extra("dashboard"):
        from spanwatch.dashboard.office import watch as watch

    with _needs_extra("report"):
        from spanwatch.campaign.report import report_history as report_history
        from spanwatch.campaign.report import write_campaign as write_campaign
        from spanwatch.pages.report import write_report as write_report

    with _needs_extra("train"):
        from trainer.cfst.curves import read_response as read_response
        from trainer.cfst.train import train_cfst as train_cfst
        from trainer.core.export import export_bundle as export_bundle
        from trainer.core.loop import Recipe as Recipe
        from trainer.core.loop import fit as fit
        from trainer.core.network import Network as Network
        from trainer.damage.from_recordings import RecordingSource as RecordingSource
        from trainer.damage.from_table import table_source as table_source
        from trainer.damage.from_twin import twin_source as twin_source
        from trainer.damage.train import train_damage as train_damage
        from trainer.ecc.train import train_ecc as train_ecc
        from trainer.importing.convert import convert_file as convert_file
        from trainer.importing.convert import convert_model as convert_model
        from trainer.importing.for_site import convert_for_site as convert_for_site
        from trainer.importing.recordings import site_inputs as site_inputs
        from trainer.member_table.inferred.train import train_inferred_member as train_inferred_member
        from trainer.member_table.train import train_member_table as train_member_table
        from trainer.rc_beam.train import train_rc_beam as train_rc_beam
        from trainer.reliability.train import train_reliability as train_reliability
        from trainer.strength.any_table import train_table as train_table
        from trainer.strength.training import Options as Options

else:  # A type checker that saw `__getattr__` would accept any name, even a misspelt one.
    from spanwatch.lazy_imports import LazyImports as _LazyImports

    _imports = _LazyImports(__spec__)
    __getattr__, __dir__ = _imports.load, _imports.names
