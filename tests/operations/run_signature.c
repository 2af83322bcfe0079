/* Runs a SavedModel through TensorFlow's C library, and writes one output's bytes.
 *
 * run_signature EXPORT OUTPUT_TENSOR [INPUT_TENSOR DTYPE SHAPE FILE]...
 *
 * A file holds a tensor's raw bytes, or the one string of a string tensor.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tensorflow/c/c_api.h>

static TF_Output find(TF_Graph *graph, char *name) {
  TF_Operation *operation = TF_GraphOperationByName(graph, strtok(name, ":"));
  return (TF_Output){operation, atoi(strtok(NULL, ":"))};
}

static TF_Tensor *read_tensor(TF_DataType type, char *shape, const char *path) {
  static char content[1 << 20];
  int64_t sizes[8];
  int rank = 0;
  for (char *size = strtok(shape, ","); size; size = strtok(NULL, ",")) sizes[rank++] = atoi(size);
  FILE *file = fopen(path, "rb");
  size_t length = fread(content, 1, sizeof content, file);
  fclose(file);
  TF_Tensor *tensor =
      TF_AllocateTensor(type, sizes, rank, type == TF_STRING ? sizeof(TF_TString) : length);
  if (type == TF_STRING) {
    TF_StringInit(TF_TensorData(tensor));
    TF_StringCopy(TF_TensorData(tensor), content, length);
  } else {
    memcpy(TF_TensorData(tensor), content, length);
  }
  return tensor;
}

static void check(TF_Status *status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

int main(int argc, char **argv) {
  const char *tag = "serve";
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  TF_Session *session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, argv[1], &tag, 1,
                                                     graph, NULL, status);
  check(status);
  int count = (argc - 3) / 4;
  TF_Output inputs[count], output = find(graph, argv[2]);
  TF_Tensor *values[count], *result;
  for (int i = 0; i < count; i++) {
    char **given = argv + 3 + 4 * i;
    inputs[i] = find(graph, given[0]);
    values[i] = read_tensor(atoi(given[1]), given[2], given[3]);
  }
  TF_SessionRun(session, NULL, inputs, values, count, &output, &result, 1, NULL, 0, NULL, status);
  check(status);
  fwrite(TF_TensorData(result), 1, TF_TensorByteSize(result), stdout);
  return 0;
}
