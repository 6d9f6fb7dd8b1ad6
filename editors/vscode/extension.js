const vscode = require('vscode');

exports.activate = (context) => {
  const createDebugAdapterDescriptor = () =>
    new vscode.DebugAdapterExecutable(vscode.workspace.getConfiguration('cilica').get('path'), ['debug']);
  context.subscriptions.push(vscode.debug.registerDebugAdapterDescriptorFactory('cilica', { createDebugAdapterDescriptor }));
};
