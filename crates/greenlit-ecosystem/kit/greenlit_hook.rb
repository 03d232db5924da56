# frozen_string_literal: true

# Every Ruby of a stage loads this first. It waits for RSpec or Minitest, and writes down their results.
# It requires nothing, since that would choose a gem's version before Bundler does.
module GreenlitHook
  KIT = File.dirname(File.dirname(__FILE__))

  # One runner's results, a line of JSON for each test.
  class Report
    def initialize(runner)
      @pid = Process.pid
      @failures = 0
      @forgives = File.exist?("#{KIT}/forgiving")
      # Both are opened now, since a test may put a fake in the place of `File`.
      @file = File.open("#{KIT}/reports/#{runner}-#{@pid}.jsonl", 'ab')
      @file.sync = true
      @forgiven = File.open("#{KIT}/reports/forgiven-#{@pid}", 'ab') if @forgives
    end

    def add(fields)
      @failures += 1 if fields[:result] == 'failed'
      pairs = fields.map { |key, value| "\"#{key}\":\"#{escaped(value)}\"" }
      @file.write("{#{pairs.join(',')}}\n") if Process.pid == @pid
    end

    def finish
      add(result: 'end')
    end

    # Whether there are failing tests, and they are not to fail the runner.
    def forgive
      @forgives && @failures.positive? && @forgiven.syswrite("1\n")
    end

    private

    def escaped(value)
      text = value.to_s.dup.force_encoding('UTF-8').scrub[0, 2000]
      text.gsub(/["\\\x00-\x1f]/) { |sign| format('\u%04x', sign.ord) }
    end
  end

  # Hears of each example from RSpec's reporter.
  class Listener
    RESULTS = { passed: 'passed', failed: 'failed', pending: 'skipped' }.freeze

    def initialize(report)
      @report = report
    end

    # RSpec describes an example that has no words by its last matcher, which differs once it fails.
    def self.name_of(example)
      is_bare = ->(other) { other.metadata[:description_args].all? { |words| words.to_s.empty? } }
      return example.metadata[:description] unless is_bare.call(example)

      "example #{example.example_group.examples.select(&is_bare).index(example).to_i + 1}"
    end

    def example_finished(notification)
      example = notification.example
      name = Listener.name_of(example)
      @report.add(
        id: "#{example.example_group.metadata[:full_description]} #{name}",
        name: name,
        file: File.expand_path(example.metadata[:rerun_file_path] || example.file_path, GreenlitHook.folder),
        result: RESULTS.fetch(example.execution_result.status, 'failed')
      )
    end
  end

  class << self
    attr_reader :folder

    def watch
      name_of = Module.instance_method(:name)
      waiting = { 'RSpec::Core::Runner' => :rspec, 'Minitest' => :minitest }
      @trace = TracePoint.new(:end) do |point|
        name = name_of.bind(point.self).call
        waiting.delete(name) if waiting.key?(name) && send(waiting[name], point.self)
      end
      @trace.enable
    end

    private

    # `prepend` would loop for ever with a plugin that aliases the method afterwards.
    def around(owner, name, &wrapper)
      original = owner.instance_method(name)
      owner.send(:remove_method, name)
      owner.send(:define_method, name) { |*words| wrapper.call(original.bind(self), *words) }
    end

    # Runs the block with a new report, unless a test has started this runner.
    def reporting(runner)
      return yield(nil) if @is_running

      begin
        @is_running = true
        step_aside
        report = Report.new(runner)
        yield(report).tap { report.finish }
      ensure
        @is_running = false
      end
    end

    def step_aside
      @trace.disable
      @folder = Dir.pwd
      names = File.read("#{KIT}/only", encoding: 'UTF-8').split("\n")
      @only = names.empty? ? nil : Regexp.union(names)
      restored = defined?(::Bundler::ORIGINAL_ENV) && !::Bundler::ORIGINAL_ENV.frozen? ? [::Bundler::ORIGINAL_ENV] : []
      [ENV, *restored].each do |variables|
        variables['GREENLIT_NESTED'] = '1'
        options = variables['RUBYOPT'].to_s.sub(/ ?-rgreenlit_hook/, '')
        options.empty? ? variables.delete('RUBYOPT') : variables['RUBYOPT'] = options
      end
    end

    def rspec(runner)
      return false unless runner.method_defined?(:run_specs)

      current = nil
      around(runner, :run) do |run, *streams|
        reporting('rspec') do |report|
          current = report
          status = run.call(*streams)
          report ? rspec_status(report, status) : status
        end
      end
      around(runner, :run_specs) do |run_specs, groups|
        listen_to_rspec(current, groups) if current
        run_specs.call(groups)
      end
    end

    def listen_to_rspec(report, groups)
      ::RSpec.configuration.force(fail_fast: false)
      ::RSpec.configuration.reporter.register_listener(Listener.new(report), :example_finished)
      return unless @only

      groups.flat_map(&:descendants).each do |group|
        group.filtered_examples.select! { |example| @only.match?(Listener.name_of(example).scrub) }
      end
    end

    def rspec_status(report, status)
      world = ::RSpec.world
      if world.respond_to?(:non_example_failure) && world.non_example_failure
        report.add(id: 'an error outside the examples', result: 'broken')
        status
      else
        report.forgive ? 0 : status
      end
    end

    def minitest(minitest)
      return false unless minitest.respond_to?(:init_plugins) && minitest.respond_to?(:run)

      current = nil
      around(minitest.singleton_class, :autorun) do |autorun|
        File.write("#{KIT}/reports/expected", '') unless @is_running
        autorun.call
      end
      around(minitest.singleton_class, :run) do |run, *words|
        reporting('minitest') do |report|
          current = report
          run.call(*words) || (report ? report.forgive && true : false)
        end
      end
      around(minitest.singleton_class, :init_plugins) do |init_plugins, options|
        init_plugins.call(options).tap { listen_to_minitest(current, options) if current }
      end
    end

    def listen_to_minitest(report, options)
      options[:fail_fast] = false if options[:fail_fast]
      # Minitest 6 renamed the option.
      options[:filter] = options[:include] = "/#{@only.source}/" if @only && !options[:filter] && !options[:include]
      describe = method(:describe_minitest)
      recorder = Module.new do
        define_method(:record) do |result|
          report.add(describe.call(result))
          super(result)
        end
      end
      ::Minitest.reporter.extend(recorder)
    end

    def describe_minitest(result)
      # A spec's number changes when another is written above it.
      name = result.name.to_s.scrub.sub(/\Atest_\d{4}_/, '')
      place = result.respond_to?(:source_location) ? result.source_location : result.method(result.name).source_location
      outcome = result.passed? ? 'passed' : 'failed'
      {
        id: "#{result.respond_to?(:klass) ? result.klass : result.class}##{name}",
        name: name,
        file: File.expand_path(Array(place).first.to_s, @folder),
        result: result.skipped? ? 'skipped' : outcome
      }
    end
  end
end

GreenlitHook.watch unless ENV['GREENLIT_NESTED']
