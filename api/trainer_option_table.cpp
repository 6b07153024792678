#include "api/trainer_option_table.h"

#include <spdlog/fmt/fmt.h>

#include <type_traits>

#include "common/text.h"

namespace muster::api {
namespace {

using O = TrainerOptions;
using enum NumberRange::Excludes;

constexpr NumberRange kBatchSize{1, 65536};
constexpr NumberRange kCount{1, 1e9};
constexpr NumberRange kBeta{0, 1, Highest};

// clang-format off
constexpr TrainerOption kOptions[] = {
    {"model_name_or_path", &O::modelNameOrPath, "", {},
     "A Hub name or a folder with the pretrained model"},
    {"config_name", &O::configName, "", {},
     "Another source of config.json; without model_name_or_path the weights start random"},
    {"config_overrides", &O::configOverrides, "", {},
     "Changes to config.json, such as num_hidden_layers=2,hidden_dropout_prob=0"},
    {"tokenizer_name", &O::tokenizerName, "", {},
     "Another source of the tokenizer"},
    {"model_revision", &O::modelRevision, "main", {},
     "The branch, tag or commit on the Hub"},
    {"ignore_mismatched_sizes", &O::ignoreMismatchedSizes, "false", {},
     "Start afresh any weight whose saved shape differs, such as a head for other labels"},

    {"task_name", &O::taskName, "", {},
     "A GLUE task: cola, mnli, mrpc, qnli, qqp, rte, sst2, stsb or wnli"},
    {"train_file", &O::trainFile, "", {},
     "Training rows: .csv, .tsv, .json or .jsonl; with task_name, a .tsv in that task's layout"},
    {"validation_file", &O::validationFile, "", {},
     "Evaluation rows, likewise"},
    {"data_dir", &O::dataDir, "", {},
     "The folder of the task's files and of relative file names; else the channel data, else the working directory"},
    {"text_column_names", &O::textColumnNames, "", {},
     "The columns that are joined into the text; else they are chosen by name"},
    {"text_pair_column_names", &O::textPairColumnNames, "", {},
     "The columns that are joined into the second text of a pair"},
    {"text_column_delimiter", &O::textColumnDelimiter, " ", {},
     "What goes between joined columns"},
    {"label_column_name", &O::labelColumnName, "label", {},
     "The column of the labels"},
    {"do_regression", &O::doRegression, "", {},
     "Whether labels are values or classes; else values if all are numbers and some have a fraction"},
    {"max_seq_length", &O::maxSeqLength, "128", {4, 65536},
     "Longer rows are cut to this many tokens, or to the model's limit if that is lower"},
    {"max_train_samples", &O::maxTrainSamples, "", kCount,
     "Train on only this many first rows"},
    {"max_eval_samples", &O::maxEvalSamples, "", kCount,
     "Evaluate only this many first rows"},

    {"do_train", &O::doTrain, "false", {},
     "Train and save the model"},
    {"do_eval", &O::doEval, "false", {},
     "Evaluate, after any training"},
    {"output_dir", &O::outputDir, "", {},
     "Where the model and results go; else SM_MODEL_DIR, else /opt/ml/model"},
    {"logging_steps", &O::loggingSteps, "500", {0, 1e9, Lowest},
     "Updates between log lines"},
    {"seed", &O::seed, "42", {0, 4294967295},
     "Decides new weights, dropout and the order of samples"},

    {"per_device_train_batch_size", &O::perDeviceTrainBatchSize, "8", kBatchSize,
     "Rows in each rank's training batch"},
    {"per_device_eval_batch_size", &O::perDeviceEvalBatchSize, "8", kBatchSize,
     "Rows in each rank's evaluation batch"},
    {"gradient_accumulation_steps", &O::gradientAccumulationSteps, "1", kBatchSize,
     "Batches in each update"},
    {"dataloader_drop_last", &O::dataloaderDropLast, "false", {},
     "Leave out an epoch's short last batch; evaluation always counts every row"},
    {"num_train_epochs", &O::numTrainEpochs, "3", {0, 1e6, Lowest},
     "Passes over the training rows"},
    {"max_steps", &O::maxSteps, "", {-1, 1e9},
     "If positive, the number of updates, in place of num_train_epochs"},

    {"learning_rate", &O::learningRate, "5e-5", {0, 1},
     "The peak rate, which falls linearly to 0 after the warm-up"},
    {"warmup_steps", &O::warmupSteps, "0", {0, 1e9},
     "Updates over which the rate rises from 0; below 1, their share of all updates"},
    {"warmup_ratio", &O::warmupRatio, "0", {0, 1},
     "The same share, where warmup_steps is 0"},
    {"adam_beta1", &O::adamBeta1, "0.9", kBeta,
     "AdamW's decay of the mean gradient"},
    {"adam_beta2", &O::adamBeta2, "0.999", kBeta,
     "AdamW's decay of the mean squared gradient"},
    {"adam_epsilon", &O::adamEpsilon, "1e-8", {0, 1, Lowest},
     "Added to AdamW's divisor"},
    {"weight_decay", &O::weightDecay, "0", {0, 100},
     "AdamW's decay of weights, but not of biases or LayerNorm"},
    {"max_grad_norm", &O::maxGradNorm, "1", {0, 1e9},
     "Gradients are clipped to this global norm; 0 turns clipping off"},
    {"fp16", &O::fp16, "false", {},
     "Compute in float16, with dynamic loss scaling"},
    {"bf16", &O::bf16, "false", {},
     "Compute in bfloat16"},

    {"test_file", &O::testFile, "", {},
     "Rows to predict, likewise; they need no label"},
    {"max_predict_samples", &O::maxPredictSamples, "", kCount,
     "Predict only this many first rows"},
    {"line_by_line", &O::lineByLine, "false", {},
     "For mlm, each line is a row; else the text is cut into blocks of max_seq_length"},
    {"mlm_probability", &O::mlmProbability, "0.15", {0, 1, Lowest},
     "The share of tokens that are to be predicted"},
    {"max_predictions_per_seq", &O::maxPredictionsPerSeq, "", kCount,
     "The most such tokens in a row"},
    {"validation_split_percentage", &O::validationSplitPercentage, "5", {0, 100, Highest},
     "The part of a corpus that is held out where there is no validation_file"},
    {"cache_dir", &O::cacheDir, "", {},
     "Where tokenised corpora are kept"},
    {"overwrite_cache", &O::overwriteCache, "false", {},
     "Tokenise a corpus again"},
    {"preprocessing_num_workers", &O::preprocessingNumWorkers, "", {1, 1024},
     "Threads that tokenise a corpus; else one for each processor"},
    {"do_predict", &O::doPredict, "false", {},
     "Write predictions for the test rows, after any training"},
    {"find_max_batch_size", &O::findMaxBatchSize, "false", {},
     "Only report the largest per_device_train_batch_size that fits in memory"},
    {"full_determinism", &O::fullDeterminism, "false", {},
     "On GPUs, use only algorithms that repeat bit for bit; CPUs always do"},
    {"logging_strategy", &O::loggingStrategy, "steps", {},
     "When to log: no, steps or epoch"},
    {"logging_first_step", &O::loggingFirstStep, "false", {},
     "Also log the first update"},
    {"output_log", &O::outputLog, "true", {},
     "Log consumed_samples and global_batch_size"},
    {"report_to", &O::reportTo, "", {},
     "Where logged figures also go: tensorboard, mlflow, all or none"},
    {"logging_dir", &O::loggingDir, "", {},
     "The folder of TensorBoard's files; else runs in output_dir"},
    {"run_name", &O::runName, "", {},
     "The name of MLflow's run"},
    {"loss_csv", &O::lossCsv, "", {},
     "A file in output_dir that gets each logged step's losses"},
    {"loss_baseline", &O::lossBaseline, "", {},
     "Such a file among the data; the job fails if a loss lies above it by more than loss_tolerance"},
    {"loss_tolerance", &O::lossTolerance, "0.001", {0, 1e9},
     "See loss_baseline"},
    {"eval_strategy", &O::evalStrategy, "no", {},
     "When to evaluate during training: no, steps or epoch"},
    {"eval_steps", &O::evalSteps, "500", {0, 1e9, Lowest},
     "Updates between evaluations"},
    {"eval_on_start", &O::evalOnStart, "false", {},
     "Also evaluate before the first update"},
    {"eval_on_batch_size_change", &O::evalOnBatchSizeChange, "false", {},
     "Evaluate and save a checkpoint after the first update at each new size of a ramp-up"},
    {"save_strategy", &O::saveStrategy, "steps", {},
     "When to save a checkpoint: no, steps, epoch or best"},
    {"save_steps", &O::saveSteps, "500", {0, 1e9, Lowest},
     "Updates between checkpoints"},
    {"save_total_limit", &O::saveTotalLimit, "", kCount,
     "Keep only this many checkpoints, and the best"},
    {"checkpoint_dir", &O::checkpointDir, "", {},
     "Where checkpoints go; else /opt/ml/checkpoints in a job, else output_dir"},
    {"resume_from_checkpoint", &O::resumeFromCheckpoint, "", {},
     "A checkpoint's folder, or true for the newest, to go on from even if the job has changed"},
    {"overwrite_output_dir", &O::overwriteOutputDir, "false", {},
     "Delete the checkpoints of a job that has changed, and start afresh"},
    {"load_best_model_at_end", &O::loadBestModelAtEnd, "false", {},
     "Save the model that evaluated best, not the last"},
    {"metric_for_best_model", &O::metricForBestModel, "eval_loss", {},
     "The metric that decides which is best"},
    {"greater_is_better", &O::greaterIsBetter, "", {},
     "Else true, unless the metric is a loss, an error or a perplexity"},
    {"early_stopping_patience", &O::earlyStoppingPatience, "", kCount,
     "Stop after this many evaluations in a row without improvement"},
    {"early_stopping_threshold", &O::earlyStoppingThreshold, "0", {0, 1e9},
     "An improvement must be larger than this"},
    {"global_batch_size", &O::globalBatchSize, "", kCount,
     "Rows in each update, in place of gradient_accumulation_steps"},
    {"rampup_batch_size", &O::rampupBatchSize, "", {0, 1e15},
     "Start, increment and samples over which the global batch grows"},
    {"dataloader_type", &O::dataloaderType, "", {},
     "Megatron's sample order single, batch or cyclic; else one seeded permutation for each epoch"},
    {"init_consumed_samples", &O::initConsumedSamples, "0", {0, 1e15},
     "Samples that count as consumed at the start"},
    {"init_global_step", &O::initGlobalStep, "0", {0, 1e9},
     "Updates that count as made at the start"},
    {"pipeline_parallel_size", &O::pipelineParallelSize, "1", {1, 4096},
     "Stages; in a job, distribution.pipelineParallelSize"},
    {"pipeline_cuts", &O::pipelineCuts, "", {1, 4096},
     "The first layer, from 0, of each stage but the first; else balanced by cost"},
    {"optim", &O::optim, "adamw_torch", {},
     "adamw_torch, adamw_torch_fused or lamb"},
    {"lr_scheduler_type", &O::lrSchedulerType, "linear", {},
     "How the rate changes"},
    {"lr_scheduler_kwargs", &O::lrSchedulerKwargs, "", {},
     "The schedule's own settings"},
    {"do_bias_correction", &O::doBiasCorrection, "true", {},
     "Correct the two averages for their start at 0; false for lamb"},
    {"ratio_min", &O::ratioMin, "0.05", {0, 1e30},
     "LAMB's lowest trust ratio"},
    {"ratio_max", &O::ratioMax, "5", {0, 1e30, Lowest},
     "LAMB's highest trust ratio"},
    {"loss_scale", &O::lossScale, "0", {0, 16777216},
     "A fixed loss scale for fp16; 0 is dynamic"},
    {"allreduce_in_fp16", &O::allreduceInFp16, "false", {},
     "With fp16 or bf16, replicas sum their gradients in that type"},
    {"gradient_checkpointing", &O::gradientCheckpointing, "false", {},
     "Work each layer's activations out again in the backward pass, to save memory"},
};

constexpr FixedTrainerOption kFixedOptions[] = {
    {"label_smoothing_factor", "0"},
    {"average_tokens_across_devices", "true"},
    {"evaluation_strategy", "no"},
    {"prediction_loss_only", "false"},
    {"save_safetensors", "true"},
    {"save_on_each_node", "false"},
    {"push_to_hub", "false"},
    {"skip_memory_metrics", "true"},
    {"pad_to_max_length", "true,false"},
    {"use_fast_tokenizer", "true"},
    {"trust_remote_code", "false"},
    {"remove_unused_columns", "true"},
    {"dataloader_num_workers", "0"},
    {"group_by_length", "false"},
    {"train_sampling_strategy", "random"},
    {"auto_find_batch_size", "false"},
    {"torch_compile", "false"},
    {"tf32", "false"},
    {"ddp_find_unused_parameters", "false"},
    {"local_rank", "-1"},
    {"use_cpu", "false"},
    {"no_cuda", "false"},
};
// clang-format on

// The rest of TrainingArguments in Transformers 4.27 and 5.17, of its example scripts and of Megatron's batching.
constexpr std::string_view kNamesWithNoAcceptedValue =
    "accelerator_config adafactor batch_eval_metrics bf16_full_eval data_seed dataloader_in_order "
    "dataloader_multiprocessing_context dataloader_persistent_workers dataloader_pin_memory "
    "dataloader_prefetch_factor dataset_config_name dataset_name ddp_backend ddp_broadcast_buffers "
    "ddp_bucket_cap_mb ddp_static_graph ddp_timeout debug decoder_seq_len deepspeed disable_tqdm "
    "enable_jit_checkpoint eval_accumulation_steps eval_delay eval_do_concat_batches "
    "eval_use_gather_object fp16_backend fp16_full_eval fp16_opt_level fsdp "
    "fsdp_config fsdp_min_num_params fsdp_transformer_layer_cls_to_wrap "
    "gradient_checkpointing_kwargs half_precision_backend hub_always_push hub_model_id "
    "hub_private_repo hub_revision hub_strategy hub_token ignore_data_skip include_for_metrics "
    "include_inputs_for_metrics include_num_input_tokens_seen jit_mode_eval label_names length_column_name "
    "liger_kernel_config log_level log_level_replica log_on_each_node "
    "logging_nan_inf_filter "
    "metric_name micro_batch_size model_type mp_parameters neftune_noise_alpha optim_args "
    "optim_target_modules parallelism_config past_index per_gpu_eval_batch_size per_gpu_train_batch_size "
    "project push_to_hub_model_id push_to_hub_organization "
    "push_to_hub_token ray_scope remove_columns restore_callback_states_from_checkpoint "
    "save_only_model sharded_ddp shuffle_seed shuffle_train_dataset token "
    "torch_compile_backend "
    "torch_compile_mode torch_empty_cache_steps torchdynamo tpu_metrics_debug tpu_num_cores trackio_bucket_id "
    "trackio_space_id trackio_static_space_id use_auth_token use_cache use_ipex use_legacy_prediction_loop "
    "use_liger_kernel use_mps_device xpu_backend";

std::string describe(const NumberRange& range) {
  return fmt::format("{} {} {} {}", range.excludes == Lowest ? "above" : "from", range.lowest,
                     range.excludes == Neither  ? "to"
                     : range.excludes == Lowest ? "and up to"
                                                : "to below",
                     range.highest);
}

}  // namespace

std::string TrainerOption::accepts() const {
  return std::visit(
      [&]<typename Type>(Type O::*) -> std::string {
        if (std::is_same_v<Type, bool> || std::is_same_v<Type, std::optional<bool>>) return "true or false";
        if (std::is_same_v<Type, double>) return "a number " + describe(range);
        if (std::is_same_v<Type, std::string>) return "text";
        if (std::is_same_v<Type, std::vector<std::string>>) return "names separated by commas, or a list";
        if (std::is_same_v<Type, std::map<std::string, std::string>>)
          return "key=value pairs separated by commas, or a map";
        return "a whole number " + describe(range);
      },
      member);
}

std::span<const TrainerOption> trainerOptionTable() { return kOptions; }

std::span<const FixedTrainerOption> fixedTrainerOptionTable() {
  static const std::vector<std::string> kNames = split(kNamesWithNoAcceptedValue, ' ');
  static const std::vector<FixedTrainerOption> kTable = [] {
    std::vector<FixedTrainerOption> table(std::begin(kFixedOptions), std::end(kFixedOptions));
    for (const std::string& name : kNames) table.push_back({name, ""});
    return table;
  }();
  return kTable;
}

std::string trainerOptionsHelp() {
  std::string help;
  for (const TrainerOption& option : kOptions) {
    help += fmt::format("  --{}: {}", option.name, option.accepts());
    if (!option.defaultValue.empty()) help += fmt::format(" (default \"{}\")", option.defaultValue);
    help += fmt::format("\n      {}\n", option.description);
  }
  return help;
}

}  // namespace muster::api
