// Run by `cargo xtask debug`, with the paths of cilica, a program and its source.
const { DebugClient } = require('@vscode/debugadapter-testsupport');
const assert = require('assert');
const { spawn } = require('child_process');
const { once } = require('events');
const fs = require('fs');
const os = require('os');
const { join, resolve } = require('path');

const [cilica, program, path] = process.argv.slice(2);
const lineIn = (file, text) => 1 + fs.readFileSync(file, 'utf8').split('\n').findIndex((line) => line.includes(text));
const at = (mark) => ({ path, line: 1 + fs.readFileSync(path, 'utf8').split('\n').findIndex((line) => line.endsWith(`// @${mark}`)) });

/** Starts the program, once `configure` has set the breakpoints. */
async function start(client, request, configure) {
  const configured = client.waitForEvent('initialized').then(configure).then(() => client.configurationDoneRequest());
  await Promise.all([configured, request()]);
}

async function step(client, request, mark) {
  await Promise.all([client[`${request}Request`]({ threadId: 1 }), client.assertStoppedLocation('step', at(mark))]);
}

async function locals(client, frame) {
  const { scopes } = (await client.scopesRequest({ frameId: frame.id })).body;
  return (await client.variablesRequest(scopes[0])).body.variables;
}

const checks = {
  async 'runs to the end'(client) {
    const exited = client.waitForEvent('exited');
    await Promise.all([client.configurationSequence(), client.launch({ program, args: ['Loop'] }), client.assertOutput('stdout', 'sum 45\n')]);
    assert.strictEqual((await exited).body.exitCode, 7);
  },

  async 'stops at the entry'(client) {
    await Promise.all([
      client.configurationSequence(),
      client.launch({ program, args: ['Loop'], stopAtEntry: true }),
      client.assertStoppedLocation('entry', at('entry')),
    ]);
  },

  async 'stops on a brace, steps, and changes a variable'(client) {
    await client.hitBreakpoint({ program, args: ['Steps'] }, at('steps-open'));
    await step(client, 'next', 'first');
    await step(client, 'stepIn', 'square-open');
    const { body } = await client.send('setExpression', { expression: 'n', value: '5' });
    assert.strictEqual(body.value, '5');
    await step(client, 'stepOut', 'first');
    await step(client, 'next', 'second');
    assert.strictEqual((await client.evaluateRequest({ expression: 'a' })).body.result, '25');
  },

  async 'stops on a condition'(client) {
    const stopped = client.assertStoppedLocation('breakpoint', at('loop'));
    const breakpoints = [{ ...at('loop'), condition: 'sum > 20' }];
    await start(client, () => client.launch({ program, args: ['Loop'] }), () => client.setBreakpointsRequest({ source: { path }, breakpoints }));
    const variables = await locals(client, (await stopped).body.stackFrames[0]);
    assert.deepStrictEqual(variables.map(({ name, value }) => [name, value]), [['sum', '21'], ['i', '7']]);
  },

  async 'stops on an exception'(client) {
    const stopped = client.assertStoppedLocation('exception', at('parse'));
    await start(client, () => client.launch({ program, args: ['Exceptions'] }), () => client.setExceptionBreakpointsRequest({ filters: ['all'] }));
    await stopped;
    assert.strictEqual((await client.exceptionInfoRequest({ threadId: 1 })).body.exceptionId, 'System.FormatException');
  },

  async 'runs a program in the terminal of its client'(client) {
    let terminal;
    // This client takes no requests, so the one that comes is picked out of its input.
    const dispatch = client.dispatch.bind(client);
    client.dispatch = (body) => {
      const { type, arguments: request } = JSON.parse(body);
      if (type !== 'request') return dispatch(body);
      terminal = spawn(request.args[0], request.args.slice(1), { cwd: request.cwd, stdio: 'ignore' });
    };
    await client.initializeRequest({ adapterID: 'cilica', supportsRunInTerminalRequest: true });
    const stopped = client.assertStoppedLocation('pause', at('break'));
    await start(client, () => client.launchRequest({ program, args: ['Surroundings'], console: 'integratedTerminal' }), () => {});
    await stopped;
    const [[code]] = await Promise.all([once(terminal, 'exit'), client.waitForEvent('terminated'), client.continueRequest({ threadId: 1 })]);
    assert.strictEqual(code, 7);
  },

  async 'attaches, and detaches'(client) {
    const cwd = fs.mkdtempSync(join(os.tmpdir(), 'cilica'));
    const running = spawn(cilica, [program, 'Spin'], { cwd });
    try {
      await once(running.stdout, 'data');
      await client.initializeRequest();
      const stopped = client.assertStoppedLocation('breakpoint', at('spin'));
      const breakpoints = [at('spin')];
      await start(client, () => client.attachRequest({ processId: running.pid }), () => client.setBreakpointsRequest({ source: { path }, breakpoints }));
      await stopped;
      assert((await client.threadsRequest()).body.threads.some(({ id, name }) => id === 1 && name === 'Main Thread'));
      await client.disconnectRequest();
      fs.writeFileSync(join(cwd, 'release'), '');
      assert.strictEqual((await once(running, 'exit'))[0], 7);
    } finally {
      running.kill();
      fs.rmSync(cwd, { recursive: true });
    }
  },

  async 'debugs a source file, as the manual shows'(client) {
    const file = resolve('examples/orders.cs');
    const [, , { body }] = await client.hitBreakpoint({ program: file }, { path: file, line: lineIn(file, 'Console.WriteLine') });
    const shown = body.stackFrames.map(({ name, source, line }) => `${name}  ${source.name}:${line}`);
    shown.push(...(await locals(client, body.stackFrames[0])).map(({ name, value }) => `  ${name} = ${value}`));
    const manual = fs.readFileSync('docs/debugging.md', 'utf8');
    for (const [, expression] of manual.matchAll(/^> (.*)$/gm)) {
      shown.push(`> ${expression}`, (await client.evaluateRequest({ expression, context: 'repl' })).body.result);
    }
    assert(manual.includes(shown.join('\n')), `docs/debugging.md should show:\n${shown.join('\n')}`);
  },
};

(async () => {
  for (const [name, check] of Object.entries(checks)) {
    const client = new DebugClient(cilica, 'debug', 'cilica');
    client.defaultTimeout = 60_000;
    await client.start();
    const verdict = await check(client).then(() => 'passed', (error) => `FAILED: ${error.stack}`);
    console.log(`${name}: ${verdict}`);
    process.exitCode ||= verdict === 'passed' ? 0 : 1;
    // An adapter whose input ends takes its program with it.
    client._adapterProcess.stdin.end();
  }
  process.exit();
})();
