// As much of xUnit as the tests use, and an adapter that runs it under VSTest.

using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using Microsoft.VisualStudio.TestPlatform.ObjectModel;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Adapter;
using Microsoft.VisualStudio.TestPlatform.ObjectModel.Logging;

namespace Xunit;

public class FactAttribute : Attribute { }

public static class Assert
{
    public static void Equal(int expected, int actual)
    {
        if (expected != actual)
        {
            throw new Exception($"Expected {expected}, and got {actual}.");
        }
    }
}

[FileExtension(".dll"), DefaultExecutorUri(Address), ExtensionUri(Address)]
public class Adapter : ITestDiscoverer, ITestExecutor
{
    const string Address = "executor://stand-in";

    static IEnumerable<TestCase> Find(IEnumerable<string> sources) =>
        from type in typeof(Adapter).Assembly.GetTypes()
        from method in type.GetMethods()
        where method.IsDefined(typeof(FactAttribute))
        select new TestCase($"{type.FullName}.{method.Name}", new Uri(Address), sources.First()) { LocalExtensionData = method };

    public void DiscoverTests(IEnumerable<string> sources, IDiscoveryContext context, IMessageLogger logger, ITestCaseDiscoverySink sink) =>
        Find(sources).ToList().ForEach(sink.SendTestCase);

    public void RunTests(IEnumerable<string> sources, IRunContext context, IFrameworkHandle handle)
    {
        var filter = context.GetTestCaseFilter(["FullyQualifiedName"], _ => TestCaseProperties.FullyQualifiedName);
        RunTests(Find(sources).Where(test => filter?.MatchTestCase(test, _ => test.FullyQualifiedName) ?? true), context, handle);
    }

    public void RunTests(IEnumerable<TestCase> tests, IRunContext context, IFrameworkHandle handle)
    {
        foreach (var test in tests)
        {
            var method = (MethodInfo)test.LocalExtensionData;
            var result = new TestResult(test) { Outcome = TestOutcome.Passed, Duration = TimeSpan.FromMilliseconds(1) };
            try
            {
                method.Invoke(Activator.CreateInstance(method.DeclaringType), null);
            }
            catch (TargetInvocationException thrown)
            {
                result.Outcome = TestOutcome.Failed;
                result.ErrorMessage = thrown.InnerException.Message;
            }
            handle.RecordResult(result);
        }
    }

    public void Cancel() { }
}
